"""Graphs, sets and strategies, as dictionaries. The examples run torch_geometric's own."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import given, settings
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from algebra_dsl.testing import elements, graphs, tensors
from tests.testing.zoo import noise, seeded

NODES, RIGID = actions.nodes(), actions.rigid_motions(3)
OWNERS = torch.tensor([0] * 7 + [1] * 5 + [2])
NEAR = (
    (OWNERS[:, None] == OWNERS) & (noise(13, 13) + noise(13, 13).T > -0.5) & ~torch.eye(13).bool()
)
GRAPH = {
    "x": noise(13, 4).float(),
    "pos": noise(13, 3).float().flip(0),
    "edge_index": NEAR.nonzero().T.flip(0),
    "batch": OWNERS,
}


class Sum(nn.Module):
    def forward(self, messages, targets, count):
        return messages.new_zeros(count, messages.shape[1]).index_add(0, targets, messages)


class InOrder(Sum):
    def forward(self, messages, targets, count):
        assert (targets.diff() >= 0).all()
        places = torch.arange(len(targets)) - torch.searchsorted(targets.clone(), targets.clone())
        return super().forward(messages * (1 + places[:, None]), targets, count)


class Network(nn.Module):
    def __init__(self, gather=Sum, pools=False):
        super().__init__()
        self.embed, self.gather, self.head = nn.Linear(4, 5), gather(), nn.Linear(5, 2)
        self.pools = pools

    def forward(self, x, pos, edge_index, batch):
        sources, targets = edge_index
        lengths = (pos[sources] - pos[targets]).square().sum(1, keepdim=True)
        outputs = self.head(self.gather(self.embed(x)[sources] * lengths.cos(), targets, len(x)))
        return Sum()(outputs, batch, int(batch.max()) + 1) if self.pools else outputs


def test_outputs_for_each_node_and_for_each_graph():
    per_node, per_graph = seeded(Network), seeded(lambda: Network(pools=True))
    assert ad.check(per_node, NODES * RIGID, inputs=GRAPH, outputs=NODES)
    assert ad.check(per_graph, NODES * RIGID, inputs=GRAPH)
    assert ad.check(per_graph, actions.batching(), inputs=GRAPH)
    assert not ad.check(per_node, NODES, inputs=GRAPH)
    assert not ad.check(lambda **g: per_node(**g) - g["x"].mean(), actions.batching(), inputs=GRAPH)
    assert ad.law_loss(per_node, NODES * RIGID, GRAPH, outputs=NODES) < 1e-9
    with pytest.raises(ad.AlgebraError, match="no row for each of the 13 nodes"):
        ad.check(per_graph, NODES, inputs=GRAPH, outputs=NODES)


def test_outputs_for_each_edge_follow_and_turn():
    def offsets(pos, edge_index, edge_attr):
        return edge_attr * (pos[edge_index[0]] - pos[edge_index[1]])

    graph = {key: GRAPH[key] for key in ("pos", "edge_index")}
    graph["edge_attr"] = noise(int(NEAR.sum()), 1).float()
    assert ad.check(offsets, NODES * RIGID, inputs=graph, outputs=NODES * actions.rotations(3))
    assert not ad.check(offsets, NODES * RIGID, inputs=graph, outputs=NODES)


def test_an_aggregator_that_minds_the_order_is_named_on_a_small_graph():
    net = seeded(lambda: Network(InOrder))
    report = ad.check(net, NODES, inputs=GRAPH, outputs=NODES)
    assert report.layer == "gather"
    assert len(report["equivariance"].counterexample.assignment["x['x']"]) == 3
    assert sum(ad.law_loss(net, NODES, GRAPH, outputs=NODES) for _ in range(3)) > 1e-3


def test_positional_arguments_and_a_lone_set():
    def gather(x, edges):
        return x.index_add(0, edges[1], x[edges[0]])

    assert ad.check(gather, NODES, inputs=(GRAPH["x"], GRAPH["edge_index"]), outputs=NODES)
    rows = actions.permutations(0)
    assert ad.check(lambda x: x - x.mean(0), rows, inputs=GRAPH["x"], outputs=rows)
    assert ad.check(lambda x: x.var(0).sum(), rows * RIGID, inputs=GRAPH["pos"])
    assert not ad.check(lambda x: x.cumsum(0), rows, inputs=GRAPH["x"], outputs=rows)


def test_a_strategy_varies_the_sizes_and_shrinks_them():
    report = ad.check(
        lambda x: x[:, :5].sum(1), actions.permutations(1), inputs=tensors(2, (1, 12), 1)
    )
    assert report["equivariance"].counterexample.assignment["x"].shape == (6, 1)
    report = ad.check(lambda x: x.sum(1), actions.permutations(1), inputs=tensors((0, 2), (1, 4)))
    assert (report.passed, report["equivariance"].cases > 50) == (True, True)
    small = ad.check(lambda x, **_: x.cumsum(0), NODES, inputs=graphs(x=1), outputs=NODES)
    assert len(small["equivariance"].counterexample.assignment["x['x']"]) == 2
    means = ad.interpret("Semigroup", product=lambda x, y: (x + y) / 2)
    assert not ad.check(means, latents=tensors((2, 4), 2))


@settings(max_examples=15)
@given(graphs(x=1, edge_attr=1), elements(NODES))
def test_renumbering_gives_an_isomorphic_graph_and_can_be_undone(graph, element):
    def links(each):
        ends = each["x"][each["edge_index"], 0].T.tolist()
        return sorted(zip(ends, each["edge_attr"].tolist(), strict=True))

    moved = NODES(element, graph)
    assert links(moved) == links(graph)
    assert torch.equal(moved["batch"], graph["batch"])
    assert torch.equal(NODES(element.inverse(), moved)["x"], graph["x"])


def test_outputs_as_they_come():
    def spread(x):
        return torch.distributions.Normal(x.mean(1), x.flatten(1).norm(dim=1, keepdim=True) + 1)

    points, turns = noise(4, 5, 3), actions.rotations(3)
    assert ad.check(spread, turns, inputs=points, outputs={"loc": turns, "scale": None})
    assert not ad.check(spread, turns, inputs=points)
    matrices = ad.action("SO(3)", "vector*vector")
    assert ad.check(lambda x: x.mT @ x, turns, inputs=points, outputs=matrices)
    assert not ad.check(lambda x: (x.mT @ x).tril(), turns, inputs=points, outputs=matrices)


def test_texts_and_private_parameters_among_the_outputs():
    @dataclass
    class Named:
        energy: torch.Tensor
        unit: str
        forces: torch.Tensor

    points, turns = noise(4, 5, 3), actions.rotations(3)
    quick = {"inputs": points, "tolerance": 1e-6, "max_length": 1}
    for parts in ((None, turns), {"energy": None, "forces": turns}):
        assert ad.check(lambda x: Named(x.norm(dim=2), "eV", x), turns, outputs=parts, **quick)
    assert not ad.check(lambda x: [f"{v:.0f}" for v in x[:, 0, 0]], turns, **quick)
    assert not ad.check(lambda x: torch.distributions.Beta(x[:, 0].exp(), 1.0), turns, **quick)


def test_outputs_for_the_edges_where_they_are_as_many_as_the_nodes():
    ring = {"x": noise(4, 2), "edge_index": torch.tensor([[2, 0, 3, 1], [3, 1, 0, 2]])}
    assert ad.check(lambda x, edge_index: (x, x[edge_index[0]]), NODES, inputs=ring, outputs=NODES)
    with pytest.raises(ad.AlgebraError, match="an output for each edge"):
        ad.symmetrize(lambda x, edge_index: x[edge_index[0]], NODES, outputs=NODES)(**ring)


@pytest.mark.parametrize("x", [noise(6, 2), torch.ones(6, 2).double()])
def test_symmetrize_under_nodes_with_parallel_edges_and_twins(x):
    def right(x, edge_index, edge_attr):
        return x.index_add(0, edge_index[1], x[edge_index[0]] * edge_attr).sin()

    def wrong(x, edge_index, edge_attr):
        return right(x.cumsum(0), edge_index, edge_attr.cumsum(0))

    edges = torch.tensor([[1, 0, 0, 1, 2, 3], [2, 1, 1, 3, 1, 1]])
    weights = torch.tensor([[1.0], [3], [2], [1], [1], [1]]).double()
    graph = {"x": x.clone().requires_grad_(), "edge_index": edges, "edge_attr": weights}
    exact = ad.symmetrize(wrong, NODES, outputs=NODES)
    assert ad.check(exact, NODES, inputs=graph, outputs=NODES, tolerance=1e-9)
    both = right(**graph), ad.symmetrize(right, NODES, outputs=NODES)(**graph)
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(y, graph["x"], noise(6, 2)) for y in both))


def test_symmetrize_one_set_without_a_batch_axis():
    order = actions.permutations(0)
    exact = ad.symmetrize(lambda x: x.cumsum(0), order, outputs=order)
    assert ad.check(exact, order, inputs=noise(5, 3), outputs=order, tolerance=1e-9)


@pytest.mark.filterwarnings("error::algebra_dsl.AlgebraWarning")
def test_fit_takes_sets_of_different_sizes():
    class Pool(nn.Linear):
        def forward(self, sets):
            return super().forward(sets).sum(1)

    sets = [noise(60, 2)[k : k + 1 + k % 4].float() for k in range(40)]
    sums, net = torch.stack([each[:, :1].sum(0) for each in sets]), seeded(lambda: Pool(2, 1))
    ad.fit(
        net, sets, sums, laws=actions.permutations(1), steps=100, batch=40, rate=0.2, progress=False
    )
    torch.testing.assert_close(ad.predict(net, sets), sums, atol=0.15, rtol=0)


def test_symmetrize_moves_each_graph_and_leaves_a_right_network_as_it_is():
    net = seeded(Network)

    def absolute(**graph):
        return net(**graph) + graph["pos"][:, :2].tanh()

    exact = ad.symmetrize(absolute, RIGID)
    assert not ad.check(absolute, RIGID, inputs=GRAPH, tolerance=1e-4, max_length=1)
    assert ad.check(exact, RIGID, inputs=GRAPH, tolerance=1e-4, max_length=1)
    torch.testing.assert_close(ad.symmetrize(net, RIGID)(**GRAPH), net(**GRAPH), atol=1e-4, rtol=0)


def test_permuting_a_molecule_moves_all_that_its_atoms_have():
    molecule = {"z": torch.arange(1.0, 4), "pos": noise(3, 3).float(), "cell": torch.eye(3)}
    rows = actions.permutations(0)
    assert not ad.check(lambda z, pos, cell: z[0] + pos.sum(), rows, inputs=molecule)
    assert ad.check(lambda z, pos, cell: z @ pos @ cell, rows, inputs=molecule)
    several = {"z": noise(2, 4), "pos": noise(2, 4, 3)}
    assert ad.check(lambda z, pos: z[:, None] @ pos, actions.permutations(1), inputs=several)


def test_unsorted_edges_change_their_order_and_other_node_numbers_follow():
    edges = torch.tensor([[0, 1, 1, 2, 2, 3, 3, 0, 0, 2], [1, 0, 2, 1, 3, 2, 0, 3, 2, 0]])
    graph = {"x": noise(4, 2), "edge_index": edges}
    assert not ad.check(lambda x, edge_index: x[edge_index[0, 0]], NODES, inputs=graph)
    graph |= {"face": torch.tensor([[0], [1], [3]]), "root_index": torch.tensor([1])}

    def reads(x, edge_index, face, root_index, adj):
        return x[face].prod(0) + x[root_index] + (adj @ x).tanh().sum(0)

    assert ad.check(reads, NODES, inputs=graph | {"adj": noise(4, 4)})
    with pytest.raises(ad.AlgebraError, match="`adj` is a sparse tensor"):
        ad.check(reads, NODES, inputs=graph | {"adj": noise(4, 4).to_sparse()})
