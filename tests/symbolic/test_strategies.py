"""The strategies that race for an answer must agree with each other."""

import random
from itertools import product

import numpy as np
import pytest

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic import Budget, native
from algebra_dsl.symbolic.cosets import enumeration as cosets
from algebra_dsl.symbolic.cosets.cyclic import enumerate_over_cycle
from algebra_dsl.symbolic.cosets.monoids import enumerate_monoid
from algebra_dsl.symbolic.cosets.towers import climb
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.rewriting.knuth_bendix import rewriting_systems
from algebra_dsl.symbolic.rewriting.normal_words import Rewriting, count_avoiding
from algebra_dsl.symbolic.solvers.coordinates import CosetCoordinates
from algebra_dsl.symbolic.solvers.coxeter_diagrams import coxeter_order, read_diagram
from tests.symbolic.presentations import JONES, M11, PSL27, Q8, coxeter, engine, fibonacci, finish


def standard(action, presentation):
    return SchreierTree.of(action, presentation.letters).action.tolist()


def listed(presentation, room=1e8):
    if presentation.is_group:
        return finish(cosets.enumerate_cosets(presentation, [], room))
    return finish(enumerate_monoid(presentation, room))


@pytest.mark.parametrize("text", [Q8, "Dihedral(7)", "Sym(4)", fibonacci(5), JONES])
def test_completion_under_every_order_agrees_with_enumeration(text):
    presentation, meter = engine(text).presentation, Meter(Budget())
    expected = standard(listed(presentation), presentation)
    for system in rewriting_systems(presentation, meter):
        assert finish(system.complete(1e8))
        order = finish(count_avoiding(system.rules, len(system.letters)))
        assert order == len(expected[0])
        assert finish(Rewriting(system, order, meter).tabulate()).tree.action.tolist() == expected


@pytest.mark.parametrize(
    "text", [PSL27, Q8, fibonacci(5), "<a, b | a^9, b^2, (a b)^2, a^3 b a^-3 b>"]
)
def test_cosets_of_a_cycle_lift_to_the_regular_action(text):
    """In the last, a^9 is a relator but a has order 3."""
    presentation, meter = engine(text).presentation, Meter(Budget())
    word, found = finish(enumerate_over_cycle(presentation, meter, 1e8))
    lifted = CosetCoordinates(presentation, word, found, meter)._table.tree.action
    assert lifted.tolist() == standard(listed(presentation), presentation)


def test_a_tower_whose_bound_is_not_met_proves_nothing():
    presentation = engine("group G extends Sym(8) { law odd: s1 s7 s3 s5 = 1 }").presentation
    assert finish(climb(presentation, Meter(Budget()))) is None


def test_compiled_and_cramped_enumerations_agree_with_the_plain_one(monkeypatch):
    presentation = engine(M11).presentation
    subgroup = [(1, 2)]
    monkeypatch.setattr(native, "_SECONDS_BEFORE_COMPILING", np.inf)
    plain = finish(cosets.enumerate_cosets(presentation, subgroup, 1e8))
    monkeypatch.setattr(native, "_SECONDS_BEFORE_COMPILING", 0)
    cramped = finish(cosets.enumerate_cosets(presentation, subgroup, 1.5e6))
    compiled = finish(cosets.enumerate_cosets(presentation, subgroup, 1e8))
    assert plain.shape == (2, 720)
    assert np.array_equal(plain, compiled)
    assert standard(cramped, presentation) == standard(plain, presentation)


def test_the_classification_agrees_with_definiteness_and_enumeration():
    texts = [coxeter(*path) for size in (2, 3) for path in product((3, 4, 5), repeat=size)]
    texts += [coxeter(3, 3, more=[(1, 3, 3)]), coxeter(3, 3, more=[(0, 2, 3)]), coxeter(6, 3)]
    texts += [
        coxeter(*[3] * size, more=[(at, size + 1, 3)]) for size in range(4, 8) for at in (1, 2, 3)
    ]
    for text in texts:
        presentation = engine(text).presentation
        diagram, _ = read_diagram(presentation)
        labels = [[1 if i == j else diagram[i].get(j, 2) for j in diagram] for i in diagram]
        definite = np.linalg.eigvalsh(-np.cos(np.pi / np.array(labels))).min() > 1e-9
        order = coxeter_order(diagram, diagram)
        assert (order != "infinite") == definite, text
        if definite:
            tower = finish(climb(presentation, Meter(Budget())))
            assert order == (tower.order if tower else listed(presentation).shape[1]), text


@pytest.mark.parametrize("kind", ["group", "monoid"])
def test_random_presentations_agree_with_plain_enumeration(kind):
    draw, finite = random.Random(1), 0

    def word():
        powers = (1, 1, 2, 3, -1) if kind == "group" else (1, 1, 2)
        return " ".join(
            f"{draw.choice('abc')}^{draw.choice(powers)}" for _ in range(draw.randint(1, 3))
        )

    for _ in range(80):
        relations = ", ".join(f"{word()} = {word()}" for _ in range(draw.randint(3, 6)))
        found = engine(f"{kind} G = <a, b, c | {relations}>")
        if (regular := listed(Presentation.of(found.theory), room=1e5)) is not None:
            finite += 1
            assert found.order() == regular.shape[1], relations
    assert finite > 10
