from itertools import combinations

import numpy as np
import pytest
from sympy.combinatorics import Permutation, PermutationGroup
from sympy.combinatorics.group_constructs import DirectProduct
from sympy.combinatorics.named_groups import (
    AbelianGroup,
    AlternatingGroup,
    DihedralGroup,
    SymmetricGroup,
)

from algebra_dsl.representations.constructions import action_matrices
from algebra_dsl.representations.evaluation import block_sum
from algebra_dsl.representations.finite.characters import CharacterTable
from algebra_dsl.representations.finite.choice import smallest_faithful
from algebra_dsl.representations.finite.components import components_of
from algebra_dsl.representations.finite.elements import Elements


def generated(*images):
    return PermutationGroup([Permutation(each) for each in images])


Q8 = generated([1, 2, 3, 0, 5, 6, 7, 4], [4, 7, 6, 5, 2, 1, 0, 3])
FROBENIUS_21 = generated([1, 2, 3, 4, 5, 6, 0], [0, 2, 4, 6, 1, 3, 5])


def table_of(group):
    action = np.array([generator.array_form for generator in group.generators])
    return CharacterTable.of(Elements(action, int(group.order())), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("group", "irreducibles"),
    [
        (Q8, [(1, 1)] * 4 + [(4, 4)]),
        (FROBENIUS_21, [(1, 1), (2, 2), (6, 2)]),
        (AlternatingGroup(4), [(1, 1), (2, 2), (3, 1)]),
        (SymmetricGroup(5), [(size, 1) for size in (1, 1, 4, 4, 5, 5, 6)]),
    ],
)
def test_every_real_irreducible_is_built_with_its_character(group, irreducibles):
    table, rng = table_of(group), np.random.default_rng(1)
    assert sorted(zip(table.sizes, table.commutants, strict=True)) == irreducibles
    for irreducible, character in enumerate(table.values):
        matrices = table.matrices(irreducible, rng)
        for element, value in zip(table.representatives, character, strict=True):
            product = np.eye(len(matrices[0]))
            for letter in table.group.tree.word(element):
                product = product @ (matrices[letter - 1] if letter > 0 else matrices[~letter].T)
            assert np.trace(product) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    "group",
    [
        AbelianGroup(2, 6),
        AbelianGroup(3, 3, 2),
        DirectProduct(Q8, AbelianGroup(3)),
        DirectProduct(AlternatingGroup(4), AbelianGroup(4)),
        DirectProduct(DihedralGroup(4), SymmetricGroup(3)),
    ],
)
def test_the_choice_is_as_small_as_trying_every_subset(group):
    table = table_of(group)
    chosen, proved = smallest_faithful(table.sizes, table.kernels, table.class_sizes)
    subsets = (list(s) for n in (1, 2, 3) for s in combinations(range(len(table.sizes)), n))
    least = min(table.sizes[s].sum() for s in subsets if table.kernels[s].all(0).sum() == 1)
    assert proved
    assert table.kernels[chosen].all(0).sum() == 1
    assert table.sizes[chosen].sum() == least


def test_many_equally_good_choices_do_not_stall_the_proof():
    table = table_of(AbelianGroup(5, *[2] * 6))
    chosen, proved = smallest_faithful(table.sizes, table.kernels, table.class_sizes)
    assert (table.sizes[chosen].sum(), proved) == (7, True)


@pytest.mark.parametrize(
    ("group", "pieces"),
    [
        (Q8, ["2 x 1 (real)"] * 3 + ["2 x 1 (trivial)", "2 x 4 (quaternionic)"]),
        (FROBENIUS_21, ["2 x 1 (trivial)", "2 x 6 (complex)"]),
    ],
)
def test_splitting_sees_through_a_skewed_basis(group, pieces):
    rng = np.random.default_rng(0)
    once = action_matrices(np.array([generator.array_form for generator in group.generators]))
    change = rng.normal(size=(2 * len(once[0]),) * 2)
    components = components_of(np.linalg.solve(change, block_sum([once, once]) @ change))
    assert sorted(str(component.piece) for component in components) == pieces
