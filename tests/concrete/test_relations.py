import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.concrete.colouring import Colouring
from algebra_dsl.concrete.groups import concrete_group
from algebra_dsl.concrete.orbits import Orbit, distinct_letters
from algebra_dsl.concrete.relations import within
from algebra_dsl.symbolic.other_relations import other_relations
from tests.given_groups import MODULAR, SMALL, puzzle


@pytest.mark.parametrize(("text", "order"), SMALL.items())
def test_the_laws_of_a_small_group_define_it(text, order):
    theory = ad.theory(text)
    assert theory.presented
    assert ad.Engine(theory).order() == ad.Engine(theory.as_presentation()).order() == order


def test_sympy_enumerates_the_same_group_from_the_laws():
    laws = ad.theory("permutations((1,2,3,4), (1,2))").as_presentation()
    assert ad.to_sympy(laws).order() == 24


@pytest.mark.parametrize("name", ["Cube", "M24", "SL2_101"])
def test_the_laws_of_a_large_group_are_few_and_true_and_not_called_complete(name):
    theory = puzzle(name)
    sides = [(relation.lhs, relation.rhs) for relation in theory.relations]
    assert not theory.presented
    assert 3 < len(set(sides)) == len(sides) < 30
    matrices = concrete_group(theory.given_by)
    assert other_relations(theory)
    for relation in (*theory.relations, *other_relations(theory)):
        assert np.array_equal(matrices.element(relation.lhs), matrices.element(relation.rhs))


def test_the_colouring_is_not_completed_by_too_few_relators():
    group = concrete_group(ad.theory("permutations((1,2)(3,4), (1,3,5))").given_by)
    elements = Orbit(group, group.letters[:1], distinct_letters(group))
    assert within(elements.grow(100))
    colouring = Colouring(elements, 2)
    for relator in ((1, 1), (2, 2, 2), (1, 2) * 10):
        colouring.add(relator)
        assert colouring.open.any()
    colouring.add((1, 2) * 5)
    assert not colouring.open.any()


def test_laws_that_only_hold_are_never_used_as_a_presentation():
    powers = ad.theory(f"matrices(a=[[2]], b=[[{2**40}]])")
    assert not powers.presented
    assert ad.Engine(powers).equal("a^40", "b") is ad.Answer.YES
    assert ad.Engine(powers).abelian_invariants() is None
    with pytest.raises(ad.AlgebraError, match="relations that define"):
        ad.to_sympy(ad.theory(MODULAR))
    assert "langle" not in ad.theory(MODULAR)._repr_latex_()
