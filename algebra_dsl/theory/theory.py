"""A theory: sorts, operations, generators and laws, fully expanded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from algebra_dsl.errors import AlgebraError, Span, suggest
from algebra_dsl.theory.laws import AnyLaw, HornLaw, Law
from algebra_dsl.theory.names import needs_quotes
from algebra_dsl.theory.realisations import Factors, Matrices, Realisation
from algebra_dsl.theory.signature import ELEMENT, REAL, Operation, Parameter, Sort
from algebra_dsl.theory.structure import find_word_operations
from algebra_dsl.theory.terms import Apply, Calculation, Numeral, Term, Variable
from algebra_dsl.theory.words import Letters, Relation, WordOperations, free_reduce

Kind = Literal["group", "monoid", "semigroup", "lie", "ring", "theory"]

BRACKET = "bracket"
"""The one operation of a Lie algebra."""
ZERO_BRACKETS = "zero_brackets"
"""The law of a Lie algebra for the brackets that were left out."""
ALL_RELATIONS = "all_relations"
"""All that holds in a group whose laws are not known to define it."""


@dataclass(frozen=True, repr=False)
class Theory:
    """Sorts, operations, generators and named laws, as immutable data. `ad.theory` reads one.

    `kind` is `"group"`, `"monoid"`, `"semigroup"`, `"lie"`, `"ring"` or `"theory"`. `str` gives
    text that reads back as an equal theory. Equality compares what defines it, but not its name.

    >>> braids = ad.theory("Braid(3)")
    >>> braids.kind, braids.generators, braids.relations[0].lhs
    ('group', ('s1', 's2'), (1, 2, 1))
    """

    name: str = field(compare=False)
    operations: tuple[Operation, ...]
    laws: tuple[AnyLaw, ...]
    """Inherited laws first. None is empty."""
    generators: tuple[str, ...] = ()
    sorts: tuple[Sort, ...] = (ELEMENT,)
    kind: Kind = "theory"
    """Only `"lie"` and `"ring"` are taken as given. Any other is read from the laws."""
    empty_laws: tuple[str, ...] = field(default=(), compare=False)
    """Laws whose `for` range is empty here, as `far` in Braid(3). A model may still name them."""
    span: Span | None = field(default=None, compare=False)
    axioms: Theory | None = field(default=None, compare=False)
    """What the keyword of its kind supplies, such as the prelude's Group. It is not printed."""
    given_by: Realisation | Factors | None = None
    """The permutations or matrices that define the group, unless its laws do."""
    acts_by: Realisation | None = field(default=None, compare=False)
    """What an `action` line gives a presentation. It keeps the laws, and may have a kernel."""
    presented: bool = field(default=True, compare=False)
    """Whether the laws are known to define the group. If not, they only hold in it."""
    factors: tuple[Theory, ...] = field(default=(), compare=False)
    """Of a direct product, whose generators are those of the factors in order."""

    def __post_init__(self) -> None:
        if self.kind not in ("lie", "ring"):
            object.__setattr__(self, "kind", self._kind_of_laws())

    @property
    def discrete_count(self) -> int:
        """How many generators a Lie group has besides those of its Lie algebra."""
        if isinstance(self.given_by, Matrices):
            return len(self.given_by.discrete)
        return sum(
            each.discrete_count if each.kind == "lie" else len(each.generators)
            for each in (self.factors if self.kind == "lie" else ())
        )

    def as_presentation(self) -> Theory:
        """The theory of the laws alone. Start from this to change the laws or the generators."""
        return replace(self, given_by=None, acts_by=None, presented=True, factors=())

    @cached_property
    def equational_laws(self) -> tuple[Law, ...]:
        """The laws that are plain equations. In a group, a monoid or a ring, all are."""
        return tuple(law for law in self.laws if isinstance(law, Law))

    @cached_property
    def horn_laws(self) -> tuple[HornLaw, ...]:
        """The laws with a condition or an inequality."""
        return tuple(law for law in self.laws if isinstance(law, HornLaw))

    @cached_property
    def word_operations(self) -> WordOperations | None:
        """What juxtaposition, `1` and `^-1` stand for, where they mean anything."""
        if self.kind == "lie" or len(self.sorts) != 1:
            return None
        return find_word_operations(self.operations, self.equational_laws)

    def _kind_of_laws(self) -> Kind:
        roles = self.word_operations
        # A condition may make more words equal than the relations do.
        if roles is None or self.horn_laws:
            return "theory"
        if {each.name for each in self.operations} - {roles.product, roles.identity, roles.inverse}:
            return "theory"
        return "group" if roles.inverse else "monoid" if roles.identity else "semigroup"

    @property
    def has_words(self) -> bool:
        return self.kind in ("group", "monoid", "semigroup")

    @property
    def reads_words(self) -> bool:
        """Whether a word is an element. It is in a ring too, though its relations are no words."""
        return self.has_words or self.kind == "ring"

    def no_words(self) -> str:
        """Why it is not a group or monoid, for a message."""
        if self.horn_laws:
            return f"its law `{self.horn_laws[0].name}` is not a plain equation"
        return "its relations have sums" if self.kind == "ring" else "it is not a group or monoid"

    @cached_property
    def quotes_letters(self) -> bool:
        """Whether some generator is a symbol, such as `0`. Then all are printed in quotes."""
        return any(map(needs_quotes, self.generators))

    @cached_property
    def alphabet(self) -> Letters:
        """Every letter that a word may hold, padding aside."""
        positive = range(1, len(self.generators) + 1)
        return (*positive, *(-letter for letter in positive if self.kind == "group"))

    @cached_property
    def relations(self) -> tuple[Relation, ...]:
        """The equations without variables, as Tietze pairs."""
        return tuple(
            Relation(law.name, self.letters(equation.lhs), self.letters(equation.rhs))
            for law in self.equational_laws
            if self.has_words and not law.variables
            for equation in law.equations
        )

    @cached_property
    def identities(self) -> tuple[Law, ...]:
        """Laws with variables beyond the axioms, such as `x^3 = 1` for every x.

        Where there are any, `relations` alone does not present the group or monoid.
        """
        laws = self.equational_laws
        return tuple(law for law in laws if law.variables and not self.holds_freely(law))

    def holds_freely(self, law: Law) -> bool:
        """Whether `law` holds in every group (or monoid), because its sides reduce to one word."""
        if not self.has_words:
            return self.kind == "ring" and bool(law.variables)  # Only its axioms have any.
        return all(free_reduce(lhs) == free_reduce(rhs) for lhs, rhs in self.word_pairs(law))

    def word_pairs(self, law: Law) -> list[tuple[Letters, Letters]]:
        """The equations of `law` as words; its variables take the letters after the generators."""
        first = len(self.generators) + 1
        variables = {variable.name: first + place for place, variable in enumerate(law.variables)}
        return [
            (self.letters(equation.lhs, variables), self.letters(equation.rhs, variables))
            for equation in law.equations
        ]

    def letters(self, term: Term, variables: Mapping[str, int] | None = None) -> Letters:
        """The Tietze form of a term. `variables` gives each of its variables a letter."""
        if self.word_operations is None:
            raise AlgebraError(f"{self.name} has no words: it is not a group or monoid")
        return self.word_operations.letters(term, variables)

    def operation(self, name: str) -> Operation:
        for operation in self.operations:
            if operation.name == name:
                return operation
        names = (operation.name for operation in self.operations)
        raise AlgebraError(f"{self.name} has no operation `{name}`", hint=suggest(name, names))

    def sort_of(self, term: Term, variables: Iterable[Parameter] = ()) -> Sort:
        """The declared sort of a well-sorted term. Its extents are not worked out."""
        match term:
            case Variable(name):
                return next((each.sort for each in variables if each.name == name), self.sorts[0])
            case Apply(operation, _):
                return self.operation(operation).result
        return REAL if isinstance(term, Numeral | Calculation) else self.sorts[0]

    def law(self, name: str) -> AnyLaw:
        for law in self.laws:
            if law.name == name:
                return law
        names = (law.name for law in self.laws)
        raise AlgebraError(f"{self.name} has no law `{name}`", hint=suggest(name, names))

    def __str__(self) -> str:
        from algebra_dsl.theory.printing import format_theory  # It imports this module.

        return format_theory(self)

    def _repr_latex_(self) -> str:
        from algebra_dsl.theory.latex import format_latex  # It imports this module.

        return f"$${format_latex(self)}$$"

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"
