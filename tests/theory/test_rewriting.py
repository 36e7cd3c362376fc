from dataclasses import replace
from functools import reduce
from random import Random

import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.syntax import parse_term
from algebra_dsl.theory import ELEMENT, Apply, Variable
from algebra_dsl.theory.random_terms import SortedTerm, random_term, read_sizes
from algebra_dsl.theory.rewriting import Rewriter, sort_of, unfold
from algebra_dsl.theory.terms import subterms, variables_of

PROGRAM = ad.parse("""
theory Module {
  sort Scalar
  sort Vector
  op times(s: Scalar, t: Scalar) -> Scalar
  op scale(s: Scalar, v: Vector) -> Vector
  op add(u: Vector, v: Vector) -> Vector
  op one() -> Scalar
  law mixed(s, t, v): scale(s, scale(t, v)) = scale(times(s, t), v)
  law spreads(s, u, v): scale(s, add(u, v)) = add(scale(s, u), scale(s, v))
  law unit(v): scale(one, v) = v
}
theory Heap {
  op t(x, y, z)
  law cancels(a, b): t(a, b, b) = a, t(b, b, a) = a
  law shifts(a, b, c, d, e): t(t(a, b, c), d, e) = t(a, b, t(c, d, e))
}
theory Flip {
  op flip(x)
  law twice(a): flip(flip(a)) = a
}
""")

# For each theory, a model in which few other equations hold.
MODELS = {
    "DistributiveLattice": {"meet": np.minimum, "join": np.maximum},
    "Semiring": {
        "plus": np.add,
        "times": np.matmul,
        "zero": lambda: np.zeros((3, 3)),
        "one": lambda: np.eye(3),
    },
    "Group": {"product": np.matmul, "inverse": np.linalg.inv, "identity": lambda: np.eye(3)},
    "Grid": {"beside": lambda p, q: np.hstack([p, q]), "above": lambda p, q: np.vstack([p, q])},
    "Module": {"times": np.matmul, "scale": np.matmul, "add": np.add, "one": lambda: np.eye(3)},
    "Heap": {"t": lambda x, y, z: x @ np.linalg.inv(y) @ z},
    "Flip": {"flip": np.transpose},
}


def value(term, operations, values):
    if isinstance(term, Variable):
        return values[term.name]
    return operations[term.operation](*(value(a, operations, values) for a in term.arguments))


def element(sort, rng):
    if sort.extents:
        return rng.normal(size=[extent.constant for extent in reversed(sort.extents)])
    return np.linalg.qr(rng.normal(size=(3, 3)))[0][:, : 1 if sort.name == "Vector" else 3]


@pytest.mark.parametrize("name", MODELS)
def test_rewrites_change_the_term_and_keep_its_value(name):
    theory, random, rng = PROGRAM.theory(name), Random(0), np.random.default_rng(0)
    rewriter, changed = Rewriter(theory), 0
    for _ in range(30):
        start = random_term(theory, 6, random)
        end = rewriter.rewrite(start, 5, random)
        assert sort_of(end.term, theory, end.variables) == start.sort
        values = {each: element(sort, rng) for each, sort in start.variables.items()}
        sides = [value(each.term, MODELS[name], values) for each in (start, end)]
        np.testing.assert_allclose(*sides, atol=1e-9)
        changed += end.term != start.term
    assert changed >= 15


@pytest.mark.parametrize("name", [name for name in MODELS if name != "Flip"])
@pytest.mark.parametrize("count", [2, 5, 10])
def test_terms_have_the_variables_asked_for(name, count):
    theory = PROGRAM.theory(name)
    drawn = random_term(theory, count, Random(count))
    assert variables_of(drawn.term) == tuple(drawn.variables)
    assert len(drawn.variables) == count
    assert drawn == random_term(theory, count, Random(count))


def test_every_operation_turns_up():
    terms = (random_term(ad.theory("Group"), 8, Random(seed)).term for seed in range(20))
    used = {part.operation for term in terms for part in subterms(term) if isinstance(part, Apply)}
    assert used == {"product", "inverse", "identity"}


def test_only_the_chosen_laws_are_used():
    theory = ad.theory("Lattice")
    start = SortedTerm(parse_term("a & b", theory, "ab"), ELEMENT, dict.fromkeys("ab", ELEMENT))
    swapped = Rewriter(replace(theory, laws=(theory.law("meet_commutes"),))).rewrite(
        start, 1, Random(0)
    )
    assert swapped.term == parse_term("b & a", theory, "ab")
    assert (
        Rewriter(replace(theory, laws=(theory.law("join_commutes"),))).rewrite(start, 3, Random(0))
        == start
    )


@pytest.mark.parametrize("text", ["r^5 f", "(r f)^-3", "r f r r f r f", "1", "r^0"])
def test_unfolding_keeps_the_word(text):
    theory = ad.theory("Dihedral(4)")
    term = parse_term(text, theory)
    assert theory.letters(unfold(term, theory)) == theory.letters(term)


def test_a_huge_power_unfolds_to_a_shallow_term():
    theory = ad.theory("<a | a^524288>")
    term = unfold(theory.laws[-1].equations[0].lhs, theory)
    assert not isinstance(reduce(lambda part, _: part.arguments[0], range(19), term), Apply)
    assert Rewriter(theory).rewrite(random_term(theory, 3, Random(0)), 2, Random(0)).variables


@pytest.mark.parametrize("sizes", [0, (3, 2), (1, 10**6), "2", (1.5, 3)])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(ad.AlgebraError, match="sizes"):
        read_sizes(sizes)
