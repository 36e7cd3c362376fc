"""Laws that have a name, and the prelude's theories, tried on every choice of operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import permutations

from algebra_dsl.syntax import parse_theory
from algebra_dsl.syntax.expand.namespace import prelude
from algebra_dsl.theory import Apply, Equation, Term, Theory
from algebra_dsl.theory.signature import ELEMENT
from algebra_dsl.theory.terms import children, subterms, with_children

Roles = Mapping[str, str]
"""For each operation of a known theory, the user's operation that plays its part."""

_SHAPES = """
theory Shapes {
  op f(x, y) as *
  op g(x, y) as +
  op u(x)
  op e() as 1
  law idempotent(a):         a * a = a
  law commutes(a, b):        a * b = b * a
  law left_identity(a):      1 * a = a
  law right_identity(a):     a * 1 = a
  law left_zero(a):          1 * a = 1
  law right_zero(a):         a * 1 = 1
  law involution(a):         u(u(a)) = a
  law idempotent'(a):        u(u(a)) = u(a)
  law left_inverse(a):       u(a) * a = 1
  law right_inverse(a):      a * u(a) = 1
  law associates(a, b, c):   (a * b) * c = a * (b * c)
  law absorbs(a, b):         a * (a + b) = a
  law distributes(a, b, c):  a * (b + c) = (a * b) + (a * c)
  law right_distributes(a, b, c): (a + b) * c = (a * c) + (b * c)
  law self_distributes(a, b, c):  a * (b * c) = (a * b) * (a * c)
  law right_self_distributes(a, b, c): (a * b) * c = (a * c) * (b * c)
  law preserves(a, b):       u(a * b) = u(a) * u(b)
  law reverses(a, b):        u(a * b) = u(b) * u(a)
  law de_morgan(a, b):       u(a * b) = u(a) + u(b)
  law flexible(a, b):        a * (b * a) = (a * b) * a
  law left_alternative(a, b):  a * (a * b) = (a * a) * b
  law right_alternative(a, b): (a * b) * b = a * (b * b)
  law medial(a, b, c, d):    (a * b) * (c * d) = (a * c) * (b * d)
  law interchanges(a, b, c, d): (a * b) + (c * d) = (a + c) * (b + d)
}"""


def named_equations(theory: Theory) -> Iterator[tuple[str, Equation]]:
    """Each familiar law, for each choice of operations, named after the outermost on its left."""
    shapes = _shapes()
    for law in shapes.equational_laws:
        (equation,) = law.equations
        used = dict.fromkeys(
            part.operation
            for side in (equation.lhs, equation.rhs)
            for part in subterms(side)
            if isinstance(part, Apply)
        )
        arities = {name: shapes.operation(name).arity for name in used}
        for roles in _castings(arities, {each.name: each.arity for each in theory.operations}):
            name = law.name.rstrip("'")
            yield f"{roles[next(iter(used))]}_{name}", _recast(equation, roles)


def satisfied_theories(
    arities: Mapping[str, int], holds: Callable[[Equation], bool]
) -> dict[str, list[Roles]]:
    """The prelude's theories whose laws all hold, with the ways in which they do."""
    found: dict[str, dict[frozenset[str], Roles]] = {}
    for known in _prelude_theories():
        for roles in _castings({each.name: each.arity for each in known.operations}, arities):
            stated = (each for law in known.equational_laws for each in law.equations)
            if not known.horn_laws and all(holds(_recast(each, roles)) for each in stated):
                found.setdefault(known.name, {}).setdefault(frozenset(roles.values()), roles)
    return {name: list(ways.values()) for name, ways in found.items()}


def usual_operation(key: str, arity: int) -> tuple[str, str | None]:
    """The name and symbol that the prelude gives an operation with this name or symbol."""
    known = [each for theory in _prelude_theories() for each in theory.operations]
    # The last theory that has a symbol gives it, so that `times` and `product` don't both get `*`.
    for each in {each.symbol: each for each in known}.values():
        if key in (each.name, each.symbol) and each.arity == arity:
            return each.name, each.symbol
    return key, None


@cache
def _shapes() -> Theory:
    return parse_theory(_SHAPES)


@cache
def _prelude_theories() -> list[Theory]:
    plain = [name for name, entry in prelude().items() if not entry.definition.parameters]
    abstract = [name for name in plain if prelude()[name].definition.kind == "theory"]
    return [each for each in map(parse_theory, abstract) if each.sorts == (ELEMENT,)]


def _castings(wanted: Mapping[str, int], offered: Mapping[str, int]) -> Iterator[Roles]:
    for chosen in permutations(offered, len(wanted)):
        if [offered[name] for name in chosen] == list(wanted.values()):
            yield dict(zip(wanted, chosen, strict=True))


def _recast(equation: Equation, roles: Roles) -> Equation:
    def renamed(term: Term) -> Term:
        parts = [renamed(part) for part in children(term)]
        if isinstance(term, Apply):
            return Apply(roles[term.operation], tuple(parts))
        return with_children(term, parts)

    return Equation(renamed(equation.lhs), renamed(equation.rhs))
