from collections import Counter

import networkx
import pytest
from sympy.combinatorics.fp_groups import FpGroup
from sympy.combinatorics.free_groups import free_group

from algebra_dsl import AlgebraError
from algebra_dsl.symbolic import Engine, from_sympy, to_sympy
from algebra_dsl.syntax import parse_theory
from tests.symbolic.presentations import HIGMAN, JONES, PSL27, Q8, apply, engine, satisfies


def test_coset_action():
    found = engine("Sym(5)")
    action = found.coset_action(["s1", "s3", [4], "1"])
    assert action.shape == (4, 10)
    assert satisfies(action, found.theory)
    assert [apply(action, [k])[0] == 0 for k in (1, 2, 3, 4)] == [True, False, True, True]
    assert engine("Braid(3)").coset_action(["s1^2", "s2"]).shape == (2, 3)
    assert engine("Free(0)").coset_action([]).shape == (0, 1)
    assert engine("Braid(3)", megabytes=1).coset_action(["s1"]) is None


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("Free(2)", [1, 3, 7, 26, 97]),
        ("<s, t | s^2, t^3>", [1, 1, 2, 2, 1, 8, 6, 7]),
        ("<a, b | [a, b]>", [1, 3, 4, 7, 6, 12]),
        (PSL27, [1, 0, 0, 0, 0, 0, 2, 1]),
        ("<a, b | a, b^4>", [1, 1, 0, 1]),
        ("Free(0)", [1, 0]),
    ],
)
def test_conjugacy_classes_of_low_index_subgroups(text, counts):
    found = engine(text)
    actions = found.low_index_actions(len(counts))
    degrees = Counter(action.shape[1] for action in actions)
    assert [degrees[index + 1] for index in range(len(counts))] == counts
    assert all(satisfies(action, found.theory) for action in actions)


def test_an_unfinished_subgroup_search_says_so():
    found = engine("Free(3)", seconds=0.05)
    assert found.low_index_actions(12) is None
    assert found.low_index_actions(12, partial=True)


def test_direct_factors_come_from_the_relations():
    found = engine("<a, x, b | a^2, b^2, (a b)^3, x^5, x a = a x, b^x = b>")
    factors = found.direct_factors()
    assert [(part, Engine(theory).order()) for part, theory in factors] == [((1, 3), 6), ((2,), 5)]
    assert parse_theory(str(factors[0][1])) == factors[0][1]
    assert len(engine("<a, b | a^2, b^2, (a b)^2>").direct_factors()) == 2
    for tied in ("<a, b | a^2, (a b)^2>", "<a, b | [a, b], a^2 = b^2>", "<a, b | a^2, b^3>"):
        assert len(engine(tied).direct_factors()) == 1


def test_cayley_graphs():
    graph = engine("Sym(4)").cayley_graph()
    assert (len(graph), graph.number_of_edges()) == (24, 72)
    assert networkx.diameter(graph) == 6
    assert graph.has_edge((1, 2, 1), (2, 1), key="s2")
    assert len(engine(JONES).cayley_graph()) == 14
    assert len(engine("semigroup S = <a | a^5 = a^2>").cayley_graph()) == 4


@pytest.mark.parametrize(
    ("text", "spheres"),
    [("Free(2)", [1, 4, 12, 36]), ("Braid(3)", [1, 4, 12, 30, 68]), ("Cyclic(4)", [1, 2, 1, 0])],
)
def test_balls(text, spheres):
    lengths = Counter(length for _, length in engine(text).ball(len(spheres) - 1).nodes("length"))
    assert [lengths[radius] for radius in range(len(spheres))] == spheres


def test_graphs_that_cannot_be_made_are_refused():
    with pytest.raises(AlgebraError, match="is infinite"):
        engine("Braid(3)").cayley_graph()
    with pytest.raises(AlgebraError, match="does not fit"):
        engine("Sym(12)", megabytes=2).cayley_graph()
    with pytest.raises(AlgebraError, match="no way to decide"):
        engine(HIGMAN, seconds=0.05).ball(2)


def test_to_and_from_sympy():
    group = to_sympy(parse_theory(Q8))
    assert (group.order(), list(map(str, group.generators))) == (8, ["i", "j"])
    assert Engine(from_sympy(group)).order() == 8
    free, x, y = free_group("x_0, y")
    theory = from_sympy(FpGroup(free, [x**2, y**-3, (x * y) ** 3]))
    assert Engine(theory).order() == 12
    assert parse_theory(str(theory)) == theory
    assert Engine(from_sympy(free)).order() == "infinite"
    with pytest.raises(AlgebraError, match="needs a group"):
        to_sympy(parse_theory(JONES))
    with pytest.raises(AlgebraError, match="FpGroup"):
        from_sympy("Sym(3)")
