"""A rewriting system must follow from the relations, end, and give each element one form."""

import pytest

from algebra_dsl.budget import Budget, Meter
from algebra_dsl.symbolic.rewriting.knuth_bendix import RewritingSystem, rewriting_systems, shortlex
from algebra_dsl.symbolic.verify.rewriting import DerivedEquations, check_definition
from tests.symbolic.presentations import PSL27, Q8, engine, finish, rejected


def known(relations):
    presentation = engine(f"monoid M = <a, b | {relations}>").presentation
    return DerivedEquations(presentation, lambda word: "".join(" ab"[k] for k in word))


def check(equations, rules):
    def reduce(text):
        for number, (lhs, rhs) in rules.items():
            if lhs in text:
                return [text.index(lhs), number, *reduce(text.replace(lhs, rhs, 1))]
        return []

    finish(equations.check_complete(rules, shortlex, reduce))


def test_a_rule_needs_its_derivation():
    equations = known("a b = a, b a = b")
    assert equations.admit("aa", "ab", ("aba", [0, 0], [1, 1])) == 2
    with rejected("does not follow"):
        equations.admit("aa", "b", ("aba", [0, 0], [1, 1]))
    for place in (0, -2):
        with rejected("out of place"):
            equations.admit("aa", "ab", ("aba", [0, 0], [place, 1]))


def test_a_complete_system_passes():
    check(known("b a = a b, a a = 1"), {0: ("ba", "ab"), 1: ("aa", "")})


@pytest.mark.parametrize(
    ("relations", "rules", "fault"),
    [
        ("b a = a b", {0: ("ba", "a")}, "never derived"),
        ("a = a b", {0: ("a", "ab")}, "never end"),
        ("a b a = b, b = a", {0: ("aba", "b"), 1: ("b", "a")}, "holds another"),
        ("b a = a b, a a = 1", {0: ("ba", "ab")}, "different normal forms"),
        ("a b = a, b a = b", {0: ("ab", "a"), 1: ("ba", "b")}, "different normal forms"),
        ("a b a = b", {0: ("aba", "b")}, "different normal forms"),
    ],
)
def test_a_faulty_system(relations, rules, fault):
    with rejected(fault):
        check(known(relations), rules)


@pytest.mark.parametrize("text", [Q8, PSL27])
def test_a_completion_that_skips_overlaps_proves_nothing(text, monkeypatch):
    monkeypatch.setattr(RewritingSystem, "_critical_pairs", lambda *_: iter(()))
    system = rewriting_systems(engine(text).presentation, Meter(Budget()))[0]
    with pytest.warns(RuntimeWarning, match="different normal forms"):
        assert not finish(system.complete(1e8))


def test_a_generator_goes_only_by_its_definition():
    check_definition([(1, 2, -3)], 3, (1, 2))
    check_definition([(1, 2, -3)], 1, (3, -2))
    for relator, value in [((1, 2, -3), (2, 1)), ((1, 3, -3), (1, 3)), ((1, 2, 3), (1, 2))]:
        with rejected("no relation defines"):
            check_definition([relator], 3, value)
