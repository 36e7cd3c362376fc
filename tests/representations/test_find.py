import json
from functools import reduce
from itertools import combinations

import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.representations import NoRepresentation, find_representation
from benchmarks.representations import presented

Q8 = "<i, j | i^4, i^2 = j^2, i^j = i^-1>"
HEISENBERG = "<x, y, z | [x, y] = z, [x, z], [y, z]>"


def matrix_of(matrices, word):
    factors = (matrices[k - 1] if k > 0 else np.linalg.inv(matrices[-k - 1]) for k in word)
    return reduce(np.matmul, factors, np.eye(matrices.shape[-1]))


def found_exactly(theory, dim=None, **options):
    """The search's result, after checking its relations and its witness by plain products."""
    theory = ad.theory(theory) if isinstance(theory, str) else theory
    found = find_representation(theory, dim, **options)
    assert found.matrices.shape == (len(theory.generators), dim or found.dim, dim or found.dim)
    pairs = [(relation.lhs, relation.rhs) for relation in theory.relations]
    for lhs, rhs in pairs + [found.witness] * bool(found.witness):
        assert np.abs(matrix_of(found.matrices, lhs) - matrix_of(found.matrices, rhs)).max() < 1e-10
    return found


def count_products(matrices):
    def key(matrix):
        return np.rint(matrix * 1e5 + 0.123).astype(int).tobytes()

    elements = [np.eye(matrices.shape[-1])]
    seen = {key(elements[0])}
    for element in elements:
        for product in element @ matrices:
            if key(product) not in seen:
                seen.add(key(product))
                elements.append(product)
    return len(elements)


def twist(matrices):
    return max(np.abs(a @ b - b @ a).max() for a, b in combinations(matrices, 2))


@pytest.mark.parametrize(
    ("text", "order", "least"),
    [
        ("<a | a>", 1, 1),
        ("Cyclic(6)", 6, 2),
        ("Cyclic(1000)", 1000, 2),
        ("Dihedral(50)", 100, 2),
        (Q8, 8, 4),
        ("<a, b | a^8, a^4 = b^2, a^b = a^-1>", 16, 4),
        ("<s, t | (s t)^2 = s^3 = t^5>", 120, 4),
        ("<a, b | a^2, b^3, (a b)^7, [a, b]^4>", 168, 6),
        ("<a, b | a^7, b^3, a^b = a^2>", 21, 6),
        ("product(Cyclic(2), Cyclic(3), Cyclic(4))", 24, 3),
        ("product(Sym(4), Cyclic(2))", 48, 3),
        ("monoid <a, b | a^2 = 1, b^2 = 1, a b a = b a b>", 6, 2),
    ],
)
def test_a_finite_group_is_faithful_at_its_least_dimension(text, order, least):
    found = found_exactly(text)
    assert (found.dim, found.faithful, found.minimal) == (least, True, True)
    assert count_products(found.matrices) == order
    assert np.allclose(found.matrices @ found.matrices.mT, np.eye(least))


def test_the_standard_finite_presentations(data_folder):
    lines = (data_folder / "presentations.jsonl").read_text(encoding="utf-8").splitlines()
    for row in filter(lambda row: 0 < (row["order"] or 0) < 5_000, map(json.loads, lines)):
        found = found_exactly(presented(row))
        assert found.faithful is True
        assert found.dim == row.get("min_faithful_real_dim", found.dim)
        assert count_products(found.matrices) == row["order"]


@pytest.mark.parametrize(("dim", "traces"), [(None, 7), (10, 8), (12, 10)])
def test_a_large_symmetric_group_gets_its_natural_representation(dim, traces):
    found = found_exactly("Sym(10)", dim)
    assert found.faithful is True
    assert np.trace(found.matrices, axis1=1, axis2=2) == pytest.approx([traces] * 9)


def test_ties_go_to_the_piece_of_the_natural_action():
    assert np.trace(found_exactly("Sym(5)").matrices[0]) == pytest.approx(2)


@pytest.mark.slow
def test_the_alternating_group_on_ten_points_is_split_from_its_action():
    names = "abcdfghk"
    relators = [f"{x}^3" for x in names] + [f"({x} {y})^2" for x, y in combinations(names, 2)]
    found = found_exactly(f"<{', '.join(names)} | {', '.join(relators)}>")
    assert (found.dim, found.faithful, found.minimal) == (9, True, False)


@pytest.mark.parametrize(
    ("text", "dim", "blocks"),
    [
        ("product(Cyclic(11), Cyclic(12), Cyclic(13), Cyclic(14), Cyclic(15))", None, [2] * 5),
        ("product(Cyclic(11), Cyclic(12), Cyclic(13), Cyclic(14), Cyclic(15))", 4, [2] * 2),
        ("product(Cyclic(11), Cyclic(12))", 4, [2, 2]),
        ("product(Sym(5), Sym(5), Sym(5), Sym(5))", None, [4] * 4),
        ("product(Sym(5), Sym(5), Sym(5), Sym(5))", 20, [5] * 4),
        ("<x, y | [x, y]>", None, [2, 2]),
        ("<x, y | [x, y]>", 1, [1]),
    ],
)
def test_products_get_block_sums_where_they_fit(text, dim, blocks):
    found = found_exactly(text, dim)
    assert (found.facts()["blocks"], found.faithful) == (blocks, True)


@pytest.mark.parametrize("dim", range(2, 9))
def test_spare_dimensions_are_filled(dim):
    for text, order in (("Dihedral(6)", 12), ("Cyclic(5)", 5), ("Cyclic(1)", 1)):
        assert count_products(found_exactly(text, dim).matrices) == order


@pytest.mark.parametrize(("text", "dim", "least"), [(Q8, 3, 4), ("Cyclic(3)", 1, 2)])
def test_an_impossible_size_is_explained(text, dim, least):
    with pytest.raises(NoRepresentation, match=f"smallest has {least}") as caught:
        find_representation(ad.theory(text), dim)
    assert caught.value.impossible


def test_impossibility_is_not_claimed_without_a_proof():
    with pytest.raises(NoRepresentation, match="may still exist") as caught:
        find_representation(ad.theory("Sym(10)"), 1)
    assert not caught.value.impossible


@pytest.mark.parametrize(
    "text",
    [
        "Braid(3)",
        HEISENBERG,
        "<a, t | t a t^-1 = a^2>",
        "<x, y | x^2 = y^3>",
        "<a, b, c, d | [a, b] [c, d]>",
    ],
)
@pytest.mark.sweep
def test_infinite_groups_get_sound_matrices_that_do_not_commute(text):
    found = found_exactly(text, 3)
    assert twist(found.matrices) > 0.2
    assert np.linalg.cond(found.matrices).max() < 100
    assert (found.faithful, found.radius >= 3) == ("unknown", True)


def test_a_refutation_comes_with_a_witness():
    found = found_exactly("Braid(3)", 1)
    assert found.faithful is False
    assert ad.Engine(found.theory).equal(*found.witness) is ad.Answer.NO


def test_an_infinite_coxeter_group_is_proved_faithful():
    found = found_exactly("<a, b, c | a^2, b^2, c^2, (a b)^2, (b c)^3, (a c)^7>")
    assert (found.dim, found.faithful) == (3, True)


def test_a_finite_monoid_acts_on_its_elements():
    found = found_exactly("monoid <p, q | p p = p, q q = q, p q p = q p q>")
    assert (found.dim, found.faithful, count_products(found.matrices)) == (6, True, 6)


def test_a_finite_monoid_never_gets_matrices_that_barely_differ():
    with pytest.raises(NoRepresentation):
        find_representation(ad.theory("monoid <a | a^3 = a^2>"), 1)


def test_the_bicyclic_monoid_is_never_called_faithful():
    found = found_exactly("monoid <p, q | p q = 1>")
    assert (found.faithful, found.witness) == (False, ((2, 1), ()))
    assert "no matrices can be" in str(found)


def test_the_seed_decides_the_result(monkeypatch):
    monkeypatch.setattr("algebra_dsl.representations.search._WALKS", 1)
    first, again, other = (found_exactly("Free(2)", 2, seed=seed).matrices for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(
    ("text", "dim", "cause"),
    [("Lattice", None, "not a group"), ("Sym(3)", 0, "from 1"), ("Sym(3)", 10**6, "limit")],
)
def test_bad_requests_are_refused(text, dim, cause):
    with pytest.raises(ad.AlgebraError, match=cause):
        find_representation(ad.theory(text), dim)


def test_a_large_size_is_a_block_sum_of_small_solutions():
    found = found_exactly("Braid(3)", 11)
    assert found.facts()["blocks"] == [2] * 5 + [1]
    assert found.faithful == "unknown"


def test_laws_with_variables_are_kept_too():
    program = ad.parse("""
        group Burnside { generators a, b  law cube(x): x^3 = 1 }
        group Strip { generators a, b  law commutes(x, y): x y = y x  law turn: a^4 = 1 }
        model M of Burnside { algebra representation  exact all }
    """)
    assert count_products(found_exactly(program.theory("Burnside")).matrices) == 27
    strip = found_exactly(program.theory("Strip"))
    assert (strip.dim, strip.faithful, twist(strip.matrices) < 1e-14) == (4, True, True)
    assert program.compile().ledger["cube"].status == "exact"


def test_a_search_that_is_cut_short_blames_the_budget():
    higman = ad.theory("<a, b, c, d | a^b = a^2, b^c = b^2, c^d = c^2, d^a = d^2>")
    with pytest.raises(NoRepresentation, match="the budget ran out"):
        find_representation(higman, budget=ad.Budget(seconds=0.2))
