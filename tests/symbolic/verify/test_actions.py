"""Each check of an action is shown a right one, and then faulty ones."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.points import disjoint_union
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic.verify.actions import (
    check_action,
    check_faithful,
    check_infinite,
    check_transitive,
    least_order,
)
from tests.symbolic.presentations import JONES, PSL27, Q8, engine, finish, rejected, satisfies


@pytest.mark.filterwarnings("ignore:algebra_dsl discarded")
@pytest.mark.parametrize("text", [Q8, PSL27, JONES, "<a, b | a^13, b^3, a^b = a^3>"])
def test_every_swap_of_two_entries_is_judged_as_a_plain_loop_judges_it(text):
    found = engine(text)
    action, caught = found.faithful_action(), 0
    finish(check_action(found.presentation, action))
    for row in range(len(action)):
        for one, other in combinations(range(action.shape[1]), 2):
            broken = action.copy()
            broken[row, [one, other]] = action[row, [other, one]]
            if satisfies(broken, found.theory):
                finish(check_action(found.presentation, broken))
                continue
            caught += 1
            with rejected("relation does not hold"):
                finish(check_action(found.presentation, broken))
    assert caught > 20


@pytest.mark.parametrize(
    ("action", "fixing", "fault"),
    [
        ([[1, 2, 0], [0, 1, 2]], [], "wrong shape"),
        ([[1, 2, 3]], [], "no point"),
        ([[1, 2, -1]], [], "no point"),
        ([[0, 0, 0]], [], "does not permute"),
        ([[1, 2, 0]], [(1, 1)], "moves the subgroup"),
    ],
)
def test_malformed_tables(action, fixing, fault):
    with rejected(fault):
        finish(check_action(engine("<a | a^3>").presentation, np.array(action), fixing))


def test_two_orbits_are_not_one():
    action = engine(Q8).coset_action([])
    check_transitive(action)
    with rejected("no word reaches"):
        check_transitive(disjoint_union([action, action]))
    with rejected("no word reaches"):
        check_transitive(np.array([[0, 0]]))


def test_exponents_prove_no_more_than_they_keep():
    presentation, point = engine("<a, b | a^12, b = a^5>").presentation, np.zeros((2, 1), int)

    def kept(*exponents):
        return finish(check_action(presentation, point, [(1,)], np.array(exponents)[:, None]))

    assert [kept(1, 5), kept(1, 5 + 12 * 2**58), kept(1, 1), kept(1, 6), kept(7, 35)] == [
        12,
        12,
        4,
        1,
        6,
    ]


def test_a_false_proof_of_infinity():
    """The swap of two points, with sums round loops, maps the infinite dihedral group into Z."""
    infinite, finite = engine("<a, b | a^2, b^2>"), engine("Sym(3)")
    tree = SchreierTree.of(np.array([[1, 0], [1, 0]]), (1, 2))
    loop, no_loop = np.array([[0, 0], [1, -1]]), np.array([[1, -1], [1, -1]])
    finish(check_infinite(infinite.presentation, tree, loop))
    no_tree = replace(tree, parents=np.array([0, 1]))
    for case in [(tree, loop), (tree, 0 * loop), (tree, no_loop), (no_tree, loop)]:
        with rejected("is infinite"):
            finish(check_infinite(finite.presentation, *case))


def test_a_chain_that_overcounts():
    chain = StabiliserChain.ascending(engine(PSL27).faithful_action())
    assert finish(chain.reach(168))
    whole = chain.transversals()
    assert least_order(whole) == 168
    first, last = min(whole), max(whole)
    invented = whole | {last: whole[last] | {first: whole[last][last]}}
    unstable = whole | {last: {int(back.argmax()): back for back in whole[first].values()}}
    for levels in (invented, unstable):
        with rejected("stabiliser"):
            least_order(levels)


def test_an_action_with_a_kernel():
    found = engine(Q8)
    regular = found.coset_action([])
    elements = SchreierTree.of(regular, found.presentation.letters)
    check_faithful(elements, regular)
    with rejected("not faithful"):
        check_faithful(elements, found.coset_action(["i^2"]))
