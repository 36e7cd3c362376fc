import json
import shutil
import subprocess
from math import factorial, inf

import numpy as np
import pytest
from sympy import combinatorics
from sympy.combinatorics import Permutation, PermutationGroup

import algebra_dsl as ad
from algebra_dsl.concrete import groups
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.relations import within
from algebra_dsl.theory.realisations import format_cycles
from tests.given_groups import puzzle, random_generators


@pytest.mark.parametrize("seed", range(40))
def test_the_proof_finds_sympys_order_without_any_random_search(seed):
    images = random_generators(seed)
    chain = StabiliserChain(groups.PermutationGroup(np.array(images)))
    assert within(chain.prove(), inf) == PermutationGroup(list(map(Permutation, images))).order()


def test_a_chain_that_holds_the_generators_alone_is_not_accepted():
    group = groups.concrete_group(puzzle("M24").given_by)
    chain = StabiliserChain(group)
    for generator in group.action:
        within(chain.add(generator), inf)
    assert chain.size < within(chain.prove(), inf) == 244_823_040


@pytest.mark.skipif(not shutil.which("gap"), reason="GAP is not installed")
def test_orders_and_abelian_invariants_are_gaps():
    theories = [ad.permutation_group(random_generators(seed)) for seed in range(100, 115)]
    listed = (", ".join(map(format_cycles, each.given_by.generators)) for each in theories)
    script = (
        f"Print(List([{', '.join(f'Group({each})' for each in listed)}],"
        "G -> [Size(G), AbelianInvariants(G)]));"
    )
    done = subprocess.run(["gap", "-q", "-A", "-T"], input=script, capture_output=True, text=True)
    engines = map(ad.Engine, theories)
    assert [[e.order(), e.abelian_invariants()] for e in engines] == json.loads(done.stdout)


@pytest.mark.parametrize(
    ("name", "order", "invariants"),
    [
        ("Cube", 43_252_003_274_489_856_000, [2]),
        ("Pocket", 3_674_160, [2]),
        ("M24", 244_823_040, []),
        ("SL2_101", 101 * (101**2 - 1), []),
    ],
)
def test_large_groups_have_their_published_orders(name, order, invariants):
    engine = ad.Engine(puzzle(name))
    assert (engine.order(), engine.abelian_invariants()) == (order, invariants)


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("permutations((1..60), (1,2))", factorial(60)),
        ("permutations((1..61), (1,2,3))", factorial(61) // 2),
        # PSL(2, 7) and PGammaL(2, 8) hold cycles of prime length just outside Jordan's range.
        ("permutations((1..7), (1,8)(2,7)(3,4)(5,6))", 168),
        ("permutations((2..8), (1,2)(3,5)(4,8)(6,7), (1,9)(3,8)(4,7)(5,6), (3,4,6)(5,8,7))", 1512),
    ],
)
def test_jordans_theorem_is_applied_only_where_it_holds(text, order):
    assert ad.Engine(ad.theory(text)).order() == order


@pytest.mark.parametrize("seed", range(8))
def test_an_ascending_chain_has_sympys_pointwise_stabilisers(seed):
    rng = np.random.default_rng(seed)
    action = np.tile(np.arange(9), (3, 1))
    for images in action:
        points = rng.choice(9, rng.integers(2, 5), replace=False)
        images[points] = np.roll(points, 1)
    group = combinatorics.PermutationGroup([combinatorics.Permutation(x) for x in action.tolist()])
    chain = StabiliserChain.ascending(action)
    assert within(chain.reach(group.order()))
    orbits = {point: set(level) for point, level in chain.transversals().items()}
    for point in range(9):
        fixing = group.pointwise_stabilizer(list(range(point))) if point else group
        assert orbits.get(point, {point}) == fixing.orbit(point)
