from itertools import permutations

import networkx as nx
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import actions
from tests.actions.symmetrize.arbitrary import Arbitrary, assert_made_exact, noise


def with_ties(*shape):
    """Examples with no ties, with many, and with nothing else."""
    signs = [noise(*shape, seed=seed).sign() for seed in range(1, 4)]
    sparse = (noise(*shape, seed=5) > 1.2).double()
    return torch.stack([noise(*shape), *signs, sparse, torch.ones(shape, dtype=torch.float64)])


@pytest.mark.parametrize("count", [5, 1024])
def test_sets_with_equal_items(count):
    shuffle = actions.permutations(1)
    assert assert_made_exact(shuffle, with_ties(count, 2), [(2,), (count, 2)], (None, shuffle)) == [
        6
    ]


def test_equal_items_get_the_mean_over_their_orders():
    items, plain = torch.tensor([[1.0, 1.0, 1.0, 2.0]]).double(), Arbitrary((4, 4))
    net = ad.symmetrize(plain, actions.permutations(1), outputs=actions.permutations(1, 2))
    orders = [[*order, 3] for order in permutations(range(3))]
    expected = torch.stack([plain(items)[:, order][:, :, order] for order in orders]).mean(0)
    assert torch.allclose(net(items), expected)


def test_graphs_with_symmetries():
    two_cycles = nx.disjoint_union(nx.cycle_graph(4), nx.cycle_graph(6))
    graphs = [nx.petersen_graph(), two_cycles, nx.star_graph(9), nx.empty_graph(10)]
    graphs += [nx.gnp_random_graph(10, 0.2, seed, directed=seed > 1) for seed in range(4)]
    edges = torch.stack([torch.from_numpy(nx.to_numpy_array(each)) for each in graphs])
    nodes, pairs = actions.permutations(1), actions.permutations(1, 2)
    assert_made_exact(pairs, edges, [(1,), (10,), (10, 10)], (None, nodes, pairs))


def test_rows_and_columns():
    rows, columns = actions.permutations(1), actions.permutations(2).named("columns")
    tables = with_ties(4, 5)
    assert_made_exact(rows * columns, tables, [(4, 5), (4,)], (rows * columns, rows))
    net = ad.symmetrize(Arbitrary((1,)), rows * columns)
    assert torch.allclose(net(tables), torch.cat([net(each[None]) for each in tables]))


def test_shifts_of_periodic_images():
    stripes = ((torch.arange(6)[:, None] + torch.arange(12)) % 3).double().expand(1, 2, 6, 12)
    images, both = torch.cat([with_ties(2, 6, 12), stripes]), actions.shifts(-2, -1)
    assert assert_made_exact(both, images, [(3,), (6, 12)], (None, both)) == [7]
    assert_made_exact(actions.shifts(-2, -1, stride=2), images, [(3, 6)], both)


def test_turns_with_shifts():
    action = actions.turns(flips=True) * actions.shifts(-2, -1)
    assert assert_made_exact(action, with_ties(4, 4), [(4, 4)], action) == [8 * 6]


@pytest.mark.parametrize(
    ("group", "inputs", "size", "outputs", "out"),
    [
        ("Sym(12)", "2*vector", 24, "scalar + vector", 13),
        ("Sym(1024)", "scalar + vector*(2*scalar)", 2049, "vector", 1024),
        ("Alt(7)", "vector*(2*scalar)", 14, "vector*vector", 49),
        ("Sym(6)", "vector*vector", 36, "vector", 6),
        ("Alt(6)", "vector*vector", 36, "vector", 6),
        ("product(Sym(5), Sym(4))", "vector[1]*vector[2]", 20, "vector", 9),
        ("product(Sym(5), Sym(4))", "vector[1]", 5, "vector", 9),
    ],
)
@pytest.mark.sweep
def test_large_groups_that_rearrange_entries(group, inputs, size, outputs, out):
    moves, follows = ad.action(group, inputs), ad.action(group, outputs)
    assert assert_made_exact(moves, with_ties(size), [(out,)], follows) == [6]


def test_a_large_group_given_by_a_function():
    roll = ad.action("Cyclic(200)", a=lambda x: x.roll(1, 1))
    inputs = torch.cat([with_ties(200), noise(1, 8).repeat(1, 25)])
    assert assert_made_exact(roll, inputs, [(200,)], roll) == [7]
    assert assert_made_exact(roll, inputs, [(1,)], average=True) == [7 * 200]


def test_a_large_group_that_does_more_is_averaged_or_refused():
    assert assert_made_exact(ad.action("Cyclic(130)", "2*vector"), noise(2, 4), [(1,)]) == [260]
    net = ad.symmetrize(Arbitrary((1,)), ad.action("Sym(7)"), outputs=ad.action("Sym(7)", "det"))
    with pytest.raises(ad.AlgebraError, match="only rearranges the entries of the outputs"):
        net(noise(2, 7))
