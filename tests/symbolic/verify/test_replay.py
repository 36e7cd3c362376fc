"""Whatever an enumeration does wrong, its replay gives the right table or none."""

import numpy as np
import pytest

from algebra_dsl.symbolic.cosets import enumeration, monoids
from algebra_dsl.symbolic.verify.actions import check_action
from algebra_dsl.symbolic.verify.rejection import Rejected
from algebra_dsl.symbolic.verify.replay import replay
from tests.symbolic.presentations import JONES, PSL27, engine, finish, rejected


def moves_for(presentation, subgroup):
    return finish(enumeration.find_moves(presentation, subgroup, 1e8, 1))


def test_a_quotient_keeps_every_relation_and_is_still_refused():
    whole = engine("<a, b | a^4, b^3, (a b)^2>").presentation
    quotient = engine("<a, b | a^4, b^3, (a b)^2, a^2 b a^2 b^-1>").presentation
    moves = moves_for(quotient, [])
    action = finish(replay(quotient, [], moves)).action
    assert action.shape[1] == 6
    finish(check_action(whole, action))
    with rejected("enumeration"):
        finish(replay(whole, [], moves))


def test_a_word_of_the_subgroup_closes_only_at_the_subgroup():
    """Used at coset 2 as well, `a` would make the three cosets of Sym(3) one."""
    presentation = engine("<a, b | a^2, b^2, (a b)^3>").presentation
    cheat = np.array([[1, 0], [1, ~1], [2, 0], [1, 1], [1, 2]], dtype=np.int32)
    with rejected("bad move"):
        finish(replay(presentation, [(1,)], [[cheat]]))


@pytest.mark.filterwarnings("ignore:algebra_dsl discarded")
@pytest.mark.parametrize(
    ("text", "word", "index", "order"),
    [
        (PSL27, (1, 2), 24, 7),
        ("<a, b | b^5, a^b = a^2>", (1,), 5, 31),
        ("<a, b | a^2 = b^3 = (a b)^2>", (2,), 2, 6),
        ("<a, b | b^2, a^b = a^-1>", (1,), 2, 0),
    ],
)
def test_no_damage_to_the_moves_gives_a_wrong_answer(text, word, index, order):
    presentation, draw = engine(text).presentation, np.random.default_rng(0)
    stages = [np.concatenate(stage) for stage in moves_for(presentation, [word])]
    intact = finish(replay(presentation, [word], [[stage] for stage in stages], 0))
    assert (intact.action.shape[1], intact.modulus) == (index, order)
    refusals = 0
    for _ in range(100):
        damaged = [stage.copy() for stage in stages]
        stage = damaged[draw.integers(len(damaged))]
        row, other = draw.integers(len(stage), size=2)
        stage[row] = stage[other] if draw.random() < 0.3 else stage[row] + draw.integers(-3, 4, 2)
        try:
            found = finish(replay(presentation, [word], [[stage] for stage in damaged], 0))
        except Rejected:
            refusals += 1
        else:
            assert (found.action.shape[1], found.modulus) == (index, order)
    assert refusals > 20


def test_a_stale_coset_number_is_noticed(monkeypatch):
    """After the cosets are renumbered, one of them is called by another's number."""
    make_room = enumeration._CosetTable.make_room

    def stale(table, most_cosets):
        made = make_room(table, most_cosets)
        entries, scanned = table.rows[0], table.at[enumeration.SCANNED]
        if scanned > 1:
            entries[entries == scanned] = scanned - 1
        return made

    monkeypatch.setattr(enumeration._CosetTable, "make_room", stale)
    with rejected("enumeration|does not hold"):
        finish(enumeration.enumerate_cosets(engine(PSL27).presentation, [], 1e8, fillings=0))


def test_a_monoid_that_merges_too_much_is_refused_and_another_strategy_answers(monkeypatch):
    merge = monoids._WordGraph.merge
    monkeypatch.setattr(monoids._WordGraph, "merge", lambda graph, one, _: merge(graph, one, 0))
    with rejected("enumeration|does not hold"):
        finish(monoids.enumerate_monoid(engine(JONES).presentation, 1e7))
    with pytest.warns(RuntimeWarning, match="discarded"):
        assert engine(JONES).order() == 14
