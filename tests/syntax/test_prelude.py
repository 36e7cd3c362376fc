import pytest

from algebra_dsl.symbolic import Engine
from algebra_dsl.syntax import parse_theory
from tests.syntax.reading import relations


@pytest.mark.parametrize(
    ("expression", "order"),
    [
        ("Free(0)", 1),
        ("Free(2)", "infinite"),
        ("FreeAbelian(2)", "infinite"),
        ("Cyclic(7)", 7),
        ("Dihedral(1)", 2),
        ("Dihedral(5)", 10),
        ("Sym(1)", 1),
        ("Sym(5)", 120),
        ("Coxeter([[1, 5, 2], [5, 1, 3], [2, 3, 1]])", 120),
        ("product(Sym(3), Cyclic(4), Cyclic(2))", 48),
    ],
)
def test_orders(expression, order):
    assert Engine(parse_theory(expression)).order() == order


def test_artin_relations_alternate():
    assert relations("Artin([[1, 3, 0], [3, 1, 4], [0, 4, 1]])") == [
        ([1, 2, 1], [2, 1, 2]),
        ([2, 3, 2, 3], [3, 2, 3, 2]),
    ]


def test_zero_and_infinity_both_mean_no_relation():
    assert parse_theory("Coxeter([[1, ∞], [inf, 1]])") == parse_theory("Coxeter([[1, 0], [0, 1]])")


@pytest.mark.parametrize(
    ("expression", "kind", "laws"),
    [
        ("Semigroup", "semigroup", 1),
        ("Monoid", "monoid", 2),
        ("CommutativeMonoid", "monoid", 3),
        ("Group", "group", 3),
        ("AbelianGroup", "group", 4),
        ("Lattice", "theory", 6),
        ("DistributiveLattice", "theory", 8),
        ("Semiring", "theory", 8),
        ("Sequence", "theory", 1),
        ("Grid", "theory", 3),
        ("Volume", "theory", 6),
        ("T(3)", "lie", 3),
        ("SO2", "lie", 2),
        ("SE2", "lie", 5),
        ("SO3", "lie", 3),
        ("SE3", "lie", 6),
    ],
)
def test_theories_have_their_kind_and_read_back(expression, kind, laws):
    theory = parse_theory(expression)
    assert (theory.kind, len(theory.laws)) == (kind, laws)
    assert parse_theory(str(theory)) == theory
