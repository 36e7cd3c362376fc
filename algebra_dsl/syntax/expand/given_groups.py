"""Give a theory permutations or matrices, once its laws are seen to hold for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, product

from algebra_dsl.concrete.groups import ConcreteGroup, concrete_group
from algebra_dsl.concrete.orbits import Orbit, distinct_letters
from algebra_dsl.concrete.relations import derive_relators, within
from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.syntax.expand.lie_groups import broken_bracket, with_brackets
from algebra_dsl.syntax.expand.realisations import GivenValues
from algebra_dsl.syntax.parse.nodes import BlockNode, Node
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Equation, Law, Letters, Power, Product, Theory
from algebra_dsl.theory.numbers import InexactError
from algebra_dsl.theory.printing import format_equation
from algebra_dsl.theory.realisations import Factors, Matrices, Realisation
from algebra_dsl.theory.terms import measure, substitute
from algebra_dsl.theory.words import free_reduce, invert, period, word_term

_MOST_INSTANCES = 20_000


def with_realisation(
    theory: Theory, block: BlockNode, bases: Sequence[Theory], at: Node, scope: Scope
) -> Theory:
    try:
        if block.has_values:
            theory = _given(theory, block, bases, at, scope)
        elif same := _same_group(theory, bases, at, scope):
            theory = replace(theory, given_by=same.given_by, presented=same.presented)
        else:
            return _acting(theory, block, bases, at, scope)
    except InexactError as error:
        raise scope.error(f"the matrices can't be multiplied exactly: {error}", at) from None
    if block.actions:
        message = f"{theory.name} is given by what it does, so it has its action already"
        raise scope.error(message, block.actions[0].generators[0], "Leave this line out.")
    return theory


def _given(
    theory: Theory, block: BlockNode, bases: Sequence[Theory], at: Node, scope: Scope
) -> Theory:
    """The group that the values generate."""
    _require_group(theory, at, scope)
    values = GivenValues(scope, theory.kind == "lie")
    givers = [(b, given) for b in bases if isinstance(given := b.given_by, Realisation)]
    for _, given in givers:
        values.settings |= (
            {"mod": given.modulus} if isinstance(given, Matrices) and given.modulus else {}
        )
    values.read(block.generators)
    for base, given in givers:
        if not values.inherit(base.generators, given):
            raise scope.error(f"these values differ in kind or size from those of {base.name}", at)
    if missing := [f"`{name}`" for name in theory.generators if name not in values]:
        hint = "Give one to every generator, or to none. A presentation takes an `action` line."
        raise scope.error(f"no permutation or matrix is given for {listing(missing)}", at, hint)
    realisation = values.realisation(theory, at)
    theory = replace(theory, given_by=realisation)
    if theory.kind == "lie":
        theory = with_brackets(theory, values, at)
    _require_laws(theory, realisation, at, scope)
    if theory.kind == "lie":
        return theory
    stated = tuple(free_reduce(each.lhs + invert(each.rhs)) for each in theory.relations)
    relators, presented = derive_relators(realisation, stated, not block.laws)
    taken = {*(law.name for law in theory.laws), *theory.empty_laws}
    names = (name for place in count(1) if (name := f"r{place}") not in taken)
    involutions = {word[0] for word in (*stated, *relators) if word == word[:1] * 2 != ()}
    laws = (
        Law(next(names), (_equation(relator, involutions),), span=theory.span)
        for relator in relators
    )
    return replace(theory, laws=(*theory.laws, *laws), presented=presented)


def _same_group(theory: Theory, bases: Sequence[Theory], at: Node, scope: Scope) -> Theory | None:
    """The base that is given by what it does, if the block leaves it the same group."""
    for base in bases:
        given = base.given_by
        if given and (base.generators, base.kind) == (theory.generators, theory.kind):
            others = all(other.given_by in (None, given) for other in bases)
            if others and _keeps(theory, base, given, at, scope):
                return base
    for base in bases:
        if base.discrete_count or not base.presented:
            lost = "discrete generators" if base.discrete_count else "further relations"
            raise scope.error(
                f"{base.name} can't be extended like this: its {lost} would be lost",
                at,
                "Give the new generators values too, add only laws that hold, or use `product`.",
            )
    return None


def _acting(
    theory: Theory, block: BlockNode, bases: Sequence[Theory], at: Node, scope: Scope
) -> Theory:
    """A presentation, with the action that it states, or one that it inherits if that holds."""
    acting = [
        (b, given) for b in bases if isinstance(given := b.given_by or b.acts_by, Realisation)
    ]
    if not block.actions:
        for base, given in acting:
            same = (base.generators, base.kind) == (theory.generators, theory.kind)
            if same and _keeps(theory, base, given, at, scope):
                return replace(theory, acts_by=given)
        return theory
    at = block.actions[0].generators[0]
    _require_group(theory, at, scope)
    values = GivenValues(scope, theory.kind == "lie")
    values.read(block.actions)
    for name, place in values.places.items():
        if name not in theory.generators and not name.endswith("="):
            message = f"`{name}` is not a generator of {theory.name}"
            raise scope.error(message, place, suggest(name, theory.generators))
    if values.discrete:
        hint = "Give the group by its matrices: `lie G = matrices(..., discrete=[...])`."
        raise scope.error("a presentation has no discrete generators", at, hint)
    for base, given in acting:
        if not all(name in values for name in base.generators):
            values.inherit(base.generators, given)
    if missing := [f"`{name}`" for name in theory.generators if name not in values]:
        raise scope.error(f"the action leaves out {listing(missing)}", at, "Give each generator's.")
    realisation = values.realisation(theory, at)
    _require_laws(theory, realisation, at, scope)
    return replace(theory, acts_by=realisation)


def _require_group(theory: Theory, at: Node, scope: Scope) -> None:
    if theory.kind not in ("group", "lie"):
        message = f"permutations and matrices give a group or a Lie algebra, not a {theory.kind}"
        raise scope.error(message, at, "Begin with `group` or `lie`.")


def _keeps(
    theory: Theory, base: Theory, given: Realisation | Factors, at: Node, scope: Scope
) -> bool:
    inherited = {law.name for law in base.laws}
    new = [law for law in theory.equational_laws if law.name not in inherited]
    if isinstance(given, Factors) or not new:
        return not new
    return next(_faults(theory, new, given, at, scope), None) is None


def _require_laws(theory: Theory, given: Realisation, at: Node, scope: Scope) -> None:
    for fault in _faults(theory, theory.equational_laws, given, at, scope):
        hint = "`u v` is M(u) @ M(v), and for permutations it applies u first."
        raise AlgebraError(fault, at.span(scope.source), None if theory.kind == "lie" else hint)


def _faults(
    theory: Theory, laws: Sequence[Law], given: Realisation, at: Node, scope: Scope
) -> Iterator[str]:
    subject = "the matrices" if isinstance(given, Matrices) else "the permutations"
    if theory.kind == "lie":
        assert isinstance(given, Matrices)
        if broken := broken_bracket(theory, given, at, scope):
            yield f"{subject} break the bracket {broken}"
        return
    group, roles = concrete_group(given), theory.word_operations
    assert roles is not None
    step = 1 + int(group.cost * len(group.letters[0]))
    for law in laws:
        if law.variables and law not in theory.identities:
            continue
        if (instances := _instances(law, group)) is None:
            yield f"the law `{law.name}` has variables, and the group is too large to verify it"
            continue
        for written, equation in instances:
            scope.spend(step * measure(equation.lhs, equation.rhs)[1] // 4, at)
            lhs, rhs = (group.value(side, roles.inverse) for side in (equation.lhs, equation.rhs))
            if (lhs != rhs).any():
                shown = format_equation(written, theory)[:80]
                yield f"{subject} break the law `{law.name}`: {shown}"


def _instances(law: Law, group: ConcreteGroup) -> Iterator[tuple[Equation, Equation]] | None:
    """Each equation, beside each of its instances in all elements; None if there are too many."""
    if not law.variables:
        return ((equation, equation) for equation in law.equations)
    words = [word_term(())]
    if group.rank:
        elements = Orbit(group, group.letters[:1], distinct_letters(group))
        if not within(elements.grow(_MOST_INSTANCES ** (1 / len(law.variables)))):
            return None
        words = [word_term(elements.word(member)) for member in range(len(elements))]
    names = [variable.name for variable in law.variables]
    choices = (dict(zip(names, each, strict=True)) for each in product(words, repeat=len(names)))
    return (
        (equation, Equation(substitute(equation.lhs, choice), substitute(equation.rhs, choice)))
        for choice in choices
        for equation in law.equations
    )


def _equation(relator: Letters, involutions: set[int]) -> Equation:
    """`w^k = 1` for a power, and else two halves, whose products are the shortest."""
    length = period(relator)
    if 1 < length < len(relator):
        return Equation(Power(word_term(relator[:length]), len(relator) // length), Product())
    half = len(relator) if length == 1 else (len(relator) + 1) // 2
    right = (-k if -k in involutions else k for k in invert(relator[half:]))
    return Equation(word_term(relator[:half]), word_term(tuple(right)))
