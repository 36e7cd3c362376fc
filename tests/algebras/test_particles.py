from functools import cache

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.nn.particles import messages, pairs
from algebra_dsl.nn.particles.neighbours import pairs_within, tabulated
from algebra_dsl.nn.particles.sets import ListedSets
from tests.algebras.test_equivariant import THEORIES
from tests.symmetries import elements_of

SKEWED = "matrices(r=[[0, -1], [1, 1]])"
# The group; the position and the inputs; the outputs.
CASES = {
    "space": ("O(3)", "vector", "scalar + vector", "vector*vector + det"),
    "boosts": ("Lorentz", "vector", "vector", "vector"),
    "no position": ("Lorentz", None, "vector + scalar", "vector"),
    "no inputs": ("SO(2)", "vector + scalar", None, "vector"),
    "quaternionic": ("<i, j | i^4, i^2 = j^2, j i j^-1 = i^-1>", "vector", "vector", "vector"),
    "skewed": (SKEWED, "vector", "regular", "regular"),
    "permuted position": ("Sym(3)", "vector", "vector", "vector"),
    "colours": ("product(Sym(5), O(2))", "vector[2]", "vector[1] * (scalar + vector[2])", "vector"),
    "homogeneous": ("Rigid", None, "vector", "vector"),
}


def compiled(arguments, theory="O(2)", lines=""):
    known = THEORIES if theory == "Rigid" else ""
    return ad.parse(
        f"{known} model M of {theory} {{ algebra particles({arguments}) {lines} }}"
    ).compile()


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@torch.no_grad()
def shaken(model):
    """In float64, scaled to lopsided data, and with no weight left at zero."""
    algebra, width = model.double().algebra, model.algebra.spaces.row.size
    algebra.adapt_to(ListedSets(1 + draw(24, width) * draw(width), np.full(6, 4)), None, None)
    for weights in model.parameters():
        weights += 0.2 * draw(*weights.shape, seed=weights.numel())
    return model


@cache
def planar(cutoff=""):
    return shaken(compiled(f"vector, scalar + vector, vector, scalar, hidden=[6, 6]{cutoff}"))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sweep
def test_any_group_is_kept_with_any_weights(case):
    theory, position, inputs, outputs = CASES[case]
    spaces = {"position": position, "inputs": inputs, "outputs": outputs, "totals": outputs}
    given = ", ".join(f"{name}={text}" for name, text in spaces.items() if text)
    model = shaken(compiled(f"{given}, hidden=[4, 4]", theory))
    row, x = " + ".join(filter(None, (position, inputs))), draw(2, 4, model.algebra.spaces.row.size)
    before = model(x)
    assert (before[0].std((0, 1)) > 1e-6).all()
    elements = (torch.tensor(np.array(elements_of(model.theory, text))) for text in (row, outputs))
    for source, target in zip(*elements, strict=True):
        expected = tuple(each @ target.T for each in before)
        torch.testing.assert_close(model(x @ source.T), expected, rtol=1e-8, atol=1e-9)
    x[:, :, : model.algebra.spaces.position.size] += 5
    torch.testing.assert_close(model(x.flip(1)), (before[0].flip(1), before[1]))
    assert ("translations" in model.ledger) == bool(position)


@pytest.mark.slow
def test_check_tests_each_law_of_the_ledger(monkeypatch):
    model = compiled(
        "vector, scalar, totals=scalar, cutoff=0.01, hidden=4",
        "matrices(a=[[-1]])",
        "task potential",
    )
    model.algebra.baseline.weights.assign(torch.full((131, 1), 1e6))
    laws = {"equivariance", "permutations", "translations"}
    assert {model.ledger[name].status for name in laws} == {"exact"}
    assert ad.check(model, pairs=4).passed
    offsets = pairs._offsets

    def lopsided(positions, neighbours, like):
        order = torch.arange(len(positions))[:, None] % 5
        return offsets(positions + 30 * positions.square() * order, neighbours, like)

    monkeypatch.setattr(pairs, "_offsets", lopsided)
    assert {law.name for law in ad.check(model, pairs=4).laws if not law.passed} == laws


@pytest.mark.parametrize("cutoff", ["", ", cutoff=1.5"])
def test_every_form_of_a_batch_gives_what_each_set_does_alone(cutoff):
    model, sizes = planar(cutoff), torch.tensor([3, 1, 30, 2])
    sets = [draw(size, 5, seed=size) for size in sizes.tolist()]
    # Under `vmap` nothing is searched, so this tries all pairs.
    alone = [torch.vmap(model)(each[None, None]) for each in sets]
    outputs, totals = [x[0, 0] for x, _ in alone], torch.cat([x[0] for _, x in alone])
    torch.testing.assert_close(model(sets), (outputs, totals))

    padded = torch.nn.utils.rnn.pad_sequence(sets, True, torch.nan)
    for count in (2, 4):
        mask = torch.arange(int(sizes[:count].max())) < sizes[:count, None]
        expected = torch.nn.utils.rnn.pad_sequence(outputs[:count], True), totals[:count]
        batch = padded[:count, : mask.shape[1]], mask
        torch.testing.assert_close(model(batch), expected)
        torch.testing.assert_close(ad.predict(model, batch), expected)

    order = draw(36).argsort()
    rows, owners = torch.cat(sets)[order], torch.arange(4).repeat_interleave(sizes)[order]
    graph = {"pos": rows[:, :2], "x": rows[:, 2:], "batch": owners}
    edges = ((owners[:, None] == owners) & ~torch.eye(36, dtype=torch.bool)).nonzero().T
    for each in (graph, graph | {"edge_index": edges}):
        torch.testing.assert_close(model(each), (torch.cat(outputs)[order], totals))
        torch.testing.assert_close(ad.predict(model, each), (torch.cat(outputs)[order], totals))


def test_a_message_goes_only_along_an_edge():
    model, rows = planar(), draw(3, 5)
    outputs, _ = model({"x": rows, "edge_index": torch.tensor([[0], [1]])})
    alone = model(rows[:, None])[0][:, 0]
    assert [torch.allclose(a, b) for a, b in zip(outputs, alone, strict=True)] == [
        True,
        False,
        True,
    ]


def test_each_edge_keeps_its_numbers_in_any_order_and_batch():
    model = shaken(compiled("vector, outputs=vector, edges=2*scalar, hidden=4"))
    star, values = torch.tensor([[1, 2, 3, 4, 0], [0, 0, 0, 0, 4]]), draw(5, 2)
    graph = {"pos": draw(5, 2), "edge_index": star, "edge_attr": values}
    other = graph | {"edge_attr": values.index_fill(0, torch.tensor(4), 3)}
    alone = [model(graph), model(other)]
    assert (alone[0] != alone[1]).any(1).tolist() == [False] * 4 + [True]
    order = draw(10).argsort()
    both = {
        "pos": graph["pos"].repeat(2, 1),
        "batch": torch.tensor([1] * 5 + [0] * 5),
        "edge_index": torch.cat([star, star + 5], 1)[:, order],
        "edge_attr": torch.cat([values, other["edge_attr"]])[order],
    }
    torch.testing.assert_close(ad.predict(model, [graph, other]), alone)
    torch.testing.assert_close(ad.predict(model, both), torch.cat(alone))
    for inputs, message in (
        (draw(1, 5, 2), "takes graphs with `edge_attr`"),
        ([graph, draw(5, 2)], r"an edge of inputs\[1\] has 0 numbers"),
        (graph | {"edge_attr": values[1:]}, "a row for each edge"),
        (graph | {"edge_attr": values / 0}, "an infinity"),
    ):
        with pytest.raises(ad.AlgebraError, match=message):
            model(inputs)


def test_a_crowded_particle_does_not_widen_the_table():
    star = np.stack([np.arange(1, 1000), np.zeros(999, int)])
    assert tabulated(star, torch.empty(1000)).senders.numel() < 2000
    assert pairs_within(np.array([1, 2])).tolist() == [[2, 1], [1, 2]]


def test_the_outputs_are_smooth_as_a_neighbour_leaves():
    model, rows = planar(", cutoff=1.5"), draw(1, 2, 5)

    def change(gap):
        rows[0, :, :2] = torch.tensor([[0, 0], [1.5 - gap, 0]])
        return float((model(rows)[0][0] - model(rows[0, :, None])[0][:, 0]).abs().max())

    with torch.no_grad():
        assert change(0.002) / change(0.001) == pytest.approx(8, rel=0.02)
        assert change(-0.001) < 1e-14


@pytest.mark.parametrize("cutoff", ["", ", cutoff=1.5"])
def test_coincident_lone_and_padded_particles_have_finite_gradients(cutoff):
    model, rows = planar(cutoff), torch.zeros(3, 3, 5, dtype=torch.float64)
    rows[1], rows[2, 1:] = 1, torch.nan
    outputs, totals = model((rows.requires_grad_(), ~rows[..., 0].isnan()))
    (slopes,) = torch.autograd.grad(outputs.sum() + totals.sum(), rows, create_graph=True)
    curvatures = torch.autograd.grad(
        slopes.square().sum(), [rows, *model.parameters()], allow_unused=True
    )
    assert all(x is None or x.isfinite().all() for x in (outputs, totals, slopes, *curvatures))


def test_a_square_tells_its_diagonals_from_its_sides():
    model = shaken(compiled("position=vector, totals=scalar, hidden=4", "Dihedral(4)"))
    side, diagonal = model([[[0, 0], [1, 0]], [[0, 0], [0.5**0.5, 0.5**0.5]]])
    assert abs(side - diagonal) > 1e-4


def test_arrivals_without_sites_take_the_general_way_too():
    arrival = planar().algebra.network.messages[1].arrivals[1]
    assert isinstance(arrival, messages.Arrival)
    sums = draw(3, 9, 4)
    general = [each[:, :, 0] for each in arrival(sums, (2, 1, 2))]
    torch.testing.assert_close(list(arrival(sums, (2, 2))), general)


GOOD, NAN = draw(3, 5), torch.full((2, 5), torch.nan)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([GOOD, draw(3, 6)], r"inputs\[1\] has rows of 6 numbers, and a particle is 5"),
        (draw(2, 3, 6), "rows of 6 numbers"),
        (GOOD, r"For one set, pass `\[x\]`"),
        ([GOOD, GOOD, NAN], r"inputs\[2\] holds NaN"),
        (torch.stack([GOOD, GOOD / 0]), r"inputs\[1\] holds an infinity"),
        ([GOOD, GOOD[:0]], r"inputs\[1\] is an empty set"),
        (draw(2, 0, 5), r"inputs\[0\] is an empty set"),
        ((draw(2, 1, 5), torch.tensor([[True], [False]])), r"inputs\[1\] is an empty set"),
        ({"x": GOOD, "batch": torch.tensor([0, 2, 2])}, r"inputs\[1\] is an empty set"),
        ({"x": GOOD, "edge_index": torch.tensor([[0], [3]])}, "nodes below 3"),
        ({"x": GOOD, "batch": [0, 0, 1], "edge_index": [[0], [2]]}, "joins its sets 0 and 1"),
        ({"x": GOOD, "edge_index": [[0], [1]], "edge_attr": [2.0]}, r"Write `edges=1\*scalar`"),
        ({"x": GOOD, "cell": torch.eye(2)}, "periodic"),
        ({"pos": GOOD[:, :3], "x": GOOD[:, 3:]}, "`pos` of the graph has 3 columns"),
        (torch.zeros(1, 3000, 5), "8,997,000 pairs"),
        ([], "no sets"),
    ],
)
def test_bad_sets_are_named(inputs, message):
    with pytest.raises(ad.AlgebraError, match=message):
        planar()(inputs)


@pytest.mark.parametrize(
    ("arguments", "theory", "lines", "message"),
    [
        ("position=vector", "O(2)", "", "needs `outputs`, `totals` or both"),
        ("inputs=vector, totals=scalar, cutoff=1", "O(2)", "", "needs a `position`"),
        ("vector, totals=scalar, cutoff=1", "Lorentz", "", "changes the distances"),
        ("vector, totals=scalar, cutoff=1", SKEWED, "", "changes the distances"),
        ("inputs=scalar, outputs=vector", "O(2)", "", "can only be zero"),
        ("vector, outputs=vector, hidden=2", "O(2)", "task potential", "a potential needs"),
        ("vector, totals=vector, hidden=2", "O(2)", "readout linear(out=1)", "only `totals`"),
        ("vector, totals=scalar, cutof=2", "O(2)", "", "Did you mean `cutoff`"),
    ],
)
def test_what_cannot_be_built_is_refused(arguments, theory, lines, message):
    with pytest.raises(ad.AlgebraError, match=message):
        compiled(arguments, theory, lines)
