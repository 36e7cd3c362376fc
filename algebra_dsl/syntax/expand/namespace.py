"""Evaluate theory expressions among the definitions of a file, its `use`d files and the prelude."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from algebra_dsl.errors import AlgebraError, Source, Span, suggest
from algebra_dsl.limits import MAX_DEFINITION_DEPTH, MAX_EXPANSION_STEPS
from algebra_dsl.syntax.expand import blocks
from algebra_dsl.syntax.expand.group_names import our_spelling
from algebra_dsl.syntax.expand.lets import Named, Substitution, with_lets, without
from algebra_dsl.syntax.expand.signatures import check_distinct, is_setting
from algebra_dsl.syntax.expand.sorted_parts import copies_on_sorts
from algebra_dsl.syntax.parse.nodes import BlockNode, Definition, Node, Requirement
from algebra_dsl.syntax.parse.parser import parse_source
from algebra_dsl.syntax.values.evaluator import FUNCTIONS, INFINITY_NAMES, shown
from algebra_dsl.syntax.values.scope import Allowance, Scope, Value, prelude_source
from algebra_dsl.theory import Theory
from algebra_dsl.theory.brackets import LIE_AXIOMS
from algebra_dsl.theory.products import count_commutations, product_of

_PRODUCTS = ("product", "free_product")
_AXIOMS = {"semigroup": "Semigroup", "monoid": "Monoid", "group": "Group"}
_COUNTS_AS = {
    "semigroup": ("semigroup", "monoid", "group"),
    "monoid": ("monoid", "group"),
    "group": ("group",),
    "lie": ("lie",),
    "ring": ("ring",),
}
_UNNAMED = {"semigroup": "S", "monoid": "M", "group": "G", "lie": "L", "ring": "R"}


@dataclass(eq=False)
class NamedDefinition:
    """A definition, with the file whose names it sees."""

    definition: Definition
    source: Source
    names: Mapping[str, NamedDefinition] = field(repr=False)
    lets: Mapping[str, Named] = field(default_factory=dict, repr=False)
    theory: Theory | None = None
    """The result, once known, if there are no parameters."""


@cache
def prelude() -> Mapping[str, NamedDefinition]:
    source = prelude_source()
    statements = parse_source(source)
    names: dict[str, NamedDefinition] = {}
    for statement in () if isinstance(statements, Node) else statements:
        if isinstance(statement, Definition):
            names[statement.name.text] = NamedDefinition(statement, source, names)
    return names


@dataclass(frozen=True)
class _Place:
    """Where an expression stands: what it can name, and what `<...>` presents there."""

    names: Mapping[str, NamedDefinition]
    scope: Scope
    kind: str = "group"


class Expansion:
    """One run of expanding definitions, within one allowance of work."""

    def __init__(self, steps: int = MAX_EXPANSION_STEPS) -> None:
        self.expanded: set[NamedDefinition] = set()
        self._allowance = Allowance(steps)
        self._active: list[NamedDefinition] = []
        self._depth = 0
        self._known: dict[tuple[NamedDefinition, tuple[int, ...]], Theory] = {}

    def expression(
        self,
        node: Node,
        source: Source,
        names: Mapping[str, NamedDefinition],
        name: str | None = None,
        lets: Mapping[str, Named] | None = None,
    ) -> Theory:
        """`name` is for a presentation, which has none of its own."""
        scope = self.scope(source)
        return self._theory(Substitution(lets or {}, scope).value(node), _Place(names, scope), name)

    def scope(self, source: Source) -> Scope:
        return Scope(source, self._allowance)

    def definition(self, entry: NamedDefinition) -> Theory:
        return self._instance(entry, {})

    def _theory(self, node: Node, place: _Place, name: str | None = None) -> Theory:
        scope = place.scope
        scope.spend(100, node)
        if self._depth >= MAX_DEFINITION_DEPTH:
            raise scope.error(f"theories are nested deeper than the limit of {self._depth}", node)
        self._depth += 1
        try:
            return self._evaluate(node, place, name)
        finally:
            self._depth -= 1

    def _evaluate(self, node: Node, place: _Place, name: str | None) -> Theory:
        scope = place.scope
        if node.kind == "presentation":
            kind = node.text or place.kind
            block = blocks.presentation_block(node)
            return self._block(name or _UNNAMED[kind], kind, block, [], node, scope)
        if node.kind not in ("name", "call"):
            hint = (
                "Write a name, `Braid(3)`, `<a, b | a^2>`, `product(A, B)` or `free_product(A, B)`."
            )
            raise scope.error(f"{scope.quoted(node)} is not a theory", node, hint)
        if node.kind == "name" and node.text in scope.values:
            value = scope.values[node.text]
            if not isinstance(value, Theory):
                raise scope.error(f"`{node.text}` must be a theory, not {shown(value)}", node)
            return value
        entry = place.names.get(node.text) or prelude().get(node.text)
        # The theory Group takes no arguments, so with some it is GAP's `Group((1,2,3), (1,2))`.
        is_pasted = bool(node.parts) and entry is prelude()[_AXIOMS["group"]]
        if entry is not None and not is_pasted:
            return self._call(entry, node, place)
        if node.text in _PRODUCTS:
            return self._product(node, place)
        if is_pasted or (node.text in blocks.FORMS and node.kind == "call"):
            is_lie = any(
                is_setting(part) and part.parts[0].text == "discrete" for part in node.parts
            )
            kind = "lie" if is_lie else place.kind
            if kind == "lie" and node.text == "permutations":
                raise scope.error("permutations give a group, not a Lie algebra", node)
            block = blocks.values_block(node, scope)
            return self._block(name or _UNNAMED[kind], kind, block, [], node, scope)
        known = [*place.names, *prelude(), *_PRODUCTS, *blocks.FORMS]
        hint = suggest(node.text[:60], known)
        if node.text.casefold() not in map(str.casefold, known):
            hint = our_spelling(scope.quoted(node).strip("`")) or hint
        head = replace(node, end=min(node.end, node.start + len(node.text)))
        raise scope.error(f"there is no theory `{node.text[:60]}`", head, hint)

    def _call(self, entry: NamedDefinition, node: Node, place: _Place) -> Theory:
        arguments = {
            parameter: self._argument(value, place)
            for parameter, value in _bound(entry.definition, node, place.scope).items()
        }
        if entry in self._active:
            cycle = [active.definition.name.text for active in self._active]
            path = " -> ".join([*cycle[self._active.index(entry) :], node.text])
            hint = "Give the new theory a name of its own."
            raise place.scope.error(f"`{node.text}` is defined by itself: {path}", node, hint)
        try:
            return self._instance(entry, arguments)
        except AlgebraError as error:
            raise _from_call(error, entry, arguments, node.span(place.scope.source)) from None

    def _argument(self, node: Node, place: _Place) -> Value:
        is_parameter = node.text in place.scope.values or node.text in INFINITY_NAMES
        is_defined = node.text in place.names or node.text in prelude()
        if (
            node.kind == "presentation"
            or (node.kind == "call" and (is_defined or node.text not in FUNCTIONS))
            or (node.kind == "name" and is_defined and not is_parameter)
        ):
            return self._theory(node, place)
        return place.scope.value(node)

    def _instance(self, entry: NamedDefinition, arguments: dict[str, Value]) -> Theory:
        numbers = tuple(value for value in arguments.values() if isinstance(value, int))
        key = (entry, numbers) if len(numbers) == len(arguments) else None
        if known := entry.theory or (key and self._known.get(key)):
            return known
        self._active.append(entry)
        self.expanded.add(entry)
        try:
            theory = self._expanded(entry, arguments)
        finally:
            self._active.pop()
        if not arguments:
            entry.theory = theory
        elif key:
            self._known[key] = theory
        return theory

    def _expanded(self, entry: NamedDefinition, arguments: dict[str, Value]) -> Theory:
        definition, name = entry.definition, _title(entry, arguments)
        kind = definition.kind
        scope = Scope(entry.source, self._allowance, arguments)
        place = _Place(entry.names, scope, "group" if kind == "theory" else kind)
        lets = without(entry.lets, definition.parameters)
        if isinstance(block := definition.body, BlockNode):
            check_distinct((let.name for let in block.lets), "parameter or `let`", scope, arguments)
            named = Substitution(with_lets(lets, block.lets, entry.source), scope)
            _check_requirements(named.requirements(block.requirements), scope)
            bases = [self._theory(named.value(base), place) for base in definition.bases]
            parts = [
                (x, self._theory(named.value(x.theory), place)) for x in block.sorts if x.theory
            ]
            check_distinct((each.name for each in block.sorts), "sort", scope)
            bases += copies_on_sorts(parts, bases, scope)
            block = replace(block, sorts=tuple(each for each in block.sorts if not each.theory))
            block = named.block(block, (each for base in bases for each in _elements(base)))
            return self._block(name, kind, block, bases, definition.name, scope)
        theory = self._theory(Substitution(lets, scope).value(block), place, name)
        if kind != "theory" and theory.kind not in _COUNTS_AS[kind]:
            message = f"{scope.quoted(block)} is a {theory.kind}, not a {kind}"
            raise scope.error(message, block, f"Begin the line with `{theory.kind}`.")
        return replace(theory, name=name, span=definition.name.span(entry.source))

    def _block(
        self, name: str, kind: str, block: BlockNode, bases: list[Theory], at: Node, scope: Scope
    ) -> Theory:
        if kind == "ring":
            bases = [_as_ring(base, self._axioms(kind), at, scope) for base in bases]
        if kind != "theory" and not any(base.kind in _COUNTS_AS[kind] for base in bases):
            bases = [self._axioms(kind), *bases]
        group = next((base for base in bases if base.kind == "group"), None)
        if group and block.generators and kind in ("monoid", "semigroup"):
            message = f"{group.name} is a group, so the new generators would get inverses too"
            hint = "Begin with `group`, or extend a monoid such as `monoid <a | a^2 = 1>`."
            raise scope.error(message, at, hint)
        return self._finished(blocks.build_theory(name, block, bases, at, scope), at, scope)

    def _axioms(self, kind: str) -> Theory:
        if kind == "ring":  # Sums and multiples need no laws: they are terms of their own.
            return replace(self._axioms("monoid"), name="Ring", kind="ring")
        return LIE_AXIOMS if kind == "lie" else self.definition(prelude()[_AXIOMS[kind]])

    def _finished(self, theory: Theory, at: Node, scope: Scope) -> Theory:
        blocks.check_size(theory, at, scope)
        if theory.kind == "theory" or prelude().get(_AXIOMS.get(theory.kind, "")) in self._active:
            return theory
        return replace(theory, axioms=self._axioms(theory.kind))

    def _product(self, node: Node, place: _Place) -> Theory:
        scope, direct = place.scope, node.text == "product"
        if not node.parts:
            raise scope.error(f"`{node.text}` needs factors", node, f"Write `{node.text}(A, B)`.")
        factors = [self._theory(part, place) for part in node.parts]
        for part, factor in zip(node.parts, factors, strict=True):
            _check_factor(factor, factors[0], direct, part, scope)
            scope.spend(
                5 * len(factor.generators) + 40 * sum(law.size for law in factor.laws),
                part,
            )
        leading = [factor for factor in factors if factor.kind == "lie"] or factors
        commutations = count_commutations(leading) if direct else 0
        blocks.check_relation_count(commutations, node, scope)
        scope.spend(4 * commutations, node)
        name = f"{node.text}({shown(tuple(factors))[1:-1]})"
        theory = product_of(name, self._axioms(leading[0].kind), factors, direct)
        if theory.kind == "lie":
            theory = blocks.checked_lie_algebra(theory, node, scope)
        return self._finished(replace(theory, span=node.span(scope.source)), node, scope)


def _as_ring(base: Theory, axioms: Theory, at: Node, scope: Scope) -> Theory:
    """A ring that extends a monoid starts from the linear combinations of its elements."""
    if base.kind == "ring":
        return base
    if base.kind != "monoid" or base.identities or base.operations != axioms.operations:
        hint = "For a group, write its relations without inverses, in a `monoid`."
        message = f"a ring extends rings and presented monoids, and {base.name} is neither"
        raise scope.error(message, at, hint)
    relations = (law for law in base.laws if not law.variables)
    return replace(base, kind="ring", laws=(*axioms.laws, *relations))


def _title(entry: NamedDefinition, arguments: Mapping[str, Value]) -> str:
    name = entry.definition.name.text
    return f"{name}({shown(tuple(arguments.values()))[1:-1]})" if arguments else name


def _bound(definition: Definition, call: Node, scope: Scope) -> dict[str, Node]:
    """The argument of each parameter, in the order of the parameters."""
    names = [parameter.text for parameter in definition.parameters]
    usage = f"Write `{call.text}({', '.join(names)})`." if names else f"Write `{call.text}`."
    if len(call.parts) != len(names):
        count = f"{len(names)} argument{'s' * (len(names) != 1)}"
        hint = (our_spelling(scope.quoted(call).strip("`")) if call.parts[1:] else None) or usage
        raise scope.error(f"`{call.text}` takes {count}, not {len(call.parts)}", call, hint)
    given: dict[str, Node] = {}
    for name, argument in zip(names, call.parts, strict=True):
        is_keyword = argument.kind == "keyword"
        parameter = argument.parts[0].text if is_keyword else name
        if parameter not in names or parameter in given:
            raise scope.error(
                f"`{call.text}` has no further parameter `{parameter}`", argument, usage
            )
        given[parameter] = argument.parts[1] if is_keyword else argument
    return {name: given[name] for name in names}


def _from_call(
    error: AlgebraError, entry: NamedDefinition, arguments: Mapping[str, Value], call: Span
) -> AlgebraError:
    """A fault inside the prelude is the caller's. Elsewhere, say which arguments led to it."""
    if not arguments:
        return error
    title = _title(entry, arguments)
    if entry.names is prelude():
        inside_prelude = call.source is entry.source
        return (
            error if inside_prelude else AlgebraError(f"{title}: {error.message}", call, error.hint)
        )
    note = f"This is in {title}, asked for at {call}."
    return AlgebraError(error.message, error.span, f"{error.hint}\n{note}" if error.hint else note)


def _elements(theory: Theory) -> list[str]:
    """The names that its terms may have, with `s` for the family `s1`, `s2`."""
    families = {name.rstrip("0123456789_") for name in theory.generators}
    return [*theory.generators, *families, *(operation.name for operation in theory.operations)]


def _check_requirements(requirements: Sequence[Requirement], scope: Scope) -> None:
    for requirement in requirements:
        for inner in scope.iterate(requirement.loops):
            for condition in requirement.conditions:
                if not inner.holds(condition):
                    turn = [
                        (name.text, inner.values[name.text]) for name, _ in requirement.loops.ranges
                    ]
                    where = ", ".join(f"{name} = {shown(value)}" for name, value in turn)
                    hint = f"{scope.quoted(condition)} fails{' for ' * bool(where)}{where}."
                    raise scope.error(requirement.message, condition, hint)


def _check_factor(factor: Theory, first: Theory, direct: bool, node: Node, scope: Scope) -> None:
    kinds: Sequence[str] = ("group", "monoid", "lie" if direct else "semigroup")
    if factor.kind not in kinds or (factor.has_words and factor.identities):
        message = f"{factor.name} can't be a factor: it is not given by generators and relations"
        if factor.kind != "theory" and factor.kind not in kinds:
            message = f"{factor.name} can't be a factor of this product: it is a {factor.kind}"
        raise scope.error(message, node, "Factors are presented groups or monoids.")
    if factor.kind != first.kind and {factor.kind, first.kind} != {"group", "lie"}:
        message = f"{factor.name} is a {factor.kind}, but {first.name} is a {first.kind}"
        raise scope.error(message, node, "Present both the same way, as in `monoid <a | a^3>`.")
