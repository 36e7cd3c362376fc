import copy

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import AlgebraError
from algebra_dsl.nn.equivariant import linear
from algebra_dsl.nn.equivariant.linear import EquivariantLinear
from algebra_dsl.representations import splitting
from tests.symmetries import elements_of, generators_of, null_space_dimension

Q8 = "<i, j | i^4, i^2 = j^2, j i j^-1 = i^-1>"
SU2 = "matrices(A=[[I, 0], [0, -I]], B=[[0, 1], [-1, 0]], C=[[0, I], [I, 0]])"
CASES = {
    "plane": ("Dihedral(4)", "vector + regular + det", "2*vector + vector*vector"),
    "complex": ("Cyclic(5)", "2*vector + regular", "vector*vector + regular"),
    "quaternionic": (Q8, "2*vector + regular", "regular + vector"),
    "few points": ("Sym(3)", "vector*vector", "vector*vector + det"),
    "diagrams": ("Sym(4)", "vector*vector + scalar", "vector*vector + vector"),
    "three axes": ("Sym(4)", "vector^3", "vector + scalar"),
    "signs": ("Sym(5)", "det*vector*vector", "det*vector + vector + det"),
    "even": ("Alt(4)", "vector*vector", "vector + scalar"),
    "two factors": (
        "product(Sym(3), Sym(2))",
        "vector[1]*(vector[2] + 2*scalar)",
        "vector[2]*vector[1] + vector",
    ),
    "particles": ("product(Sym(3), SO(2))", "vector[2]*vector[1]", "vector[1]*vector[2] + vector"),
    "rotations": ("SO(3)", "vector*vector + vector + scalar", "2*(vector + scalar) + vector^2"),
    "reflections": ("O(3)", "vector*vector + det", "vector + det*vector + scalar"),
    "boosts": ("Lorentz", "vector*vector", "dual(vector)*vector + scalar"),
    "rigid motions": ("SE2", "vector*vector + scalar", "vector + dual(vector) + vector*vector"),
    "translations": ("T(2)", "2*vector", "vector*vector + scalar"),
    "skewed basis": (
        "matrices(a=[[0, -1], [1, 1]], b=[[0, 1], [1, 0]])",
        "vector^3",
        "vector + dual(vector)",
    ),
    "infinite": (
        "matrices(s=[[0, -1], [1, 0]], t=[[1, 1], [0, 1]])",
        "vector^3",
        "dual(vector) + vector^2",
    ),
    "shear": ("matrices(t=[[1, 0.001], [0, 1]])", "vector", "2*vector + scalar"),
    "spinors": ("spin", "2*vector + vector*vector", "vector + scalar"),
    "permuted": ("Dihedral(4)", "regular + 2*scalar", "scalar + 2*regular"),
    "numbers alone": ("SO(3)", "2*scalar", "3*scalar"),
    "no maps": ("O(2)", "vector", "scalar"),
}


def theory_of(text):
    return ad.parse(f"lie Spin = {SU2}").theory("Spin") if text == "spin" else text


@pytest.fixture(params=["narrow", "wide"])
def either_way(request, monkeypatch):
    if request.param == "wide":
        monkeypatch.setattr(linear, "WIDEST_NARROW", 0)


def randomised(layer):
    rng = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weights in layer.double().parameters():
            weights.normal_(generator=rng)
    return layer


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.sweep
def test_the_weights_span_the_null_space_of_the_constraint(case):
    theory, inputs, outputs = theory_of(CASES[case][0]), *CASES[case][1:]
    layer = EquivariantLinear(theory, inputs, outputs).double()
    (sources, continuous), (targets, _) = (
        generators_of(theory, inputs),
        generators_of(theory, outputs),
    )
    still = (np.arange(len(sources)) >= continuous).reshape(-1, 1, 1) * 1.0
    maps, biases = null_space_dimension(sources, targets), null_space_dimension(still, targets)
    assert layer.dimension == maps
    assert sum(weights.numel() for weights in layer.parameters()) == maps + biases
    points = torch.cat([torch.eye(layer.in_features), torch.zeros(1, layer.in_features)]).double()
    rng, samples = torch.Generator().manual_seed(0), []
    with torch.no_grad():
        for _ in range(maps + biases + 1):
            for weights in layer.parameters():
                weights.normal_(generator=rng)
            samples.append(layer(points).numpy())
    assert np.linalg.matrix_rank(np.reshape(samples, (len(samples), -1)), 1e-8) == maps + biases
    matrix, bias = (samples[0][:-1] - samples[0][-1]).T, samples[0][-1:].T
    np.testing.assert_allclose(matrix @ sources, targets @ matrix, atol=1e-10)
    np.testing.assert_allclose(bias @ still, targets @ bias, atol=1e-10)


@pytest.mark.parametrize(
    ("theory", "inputs", "outputs"),
    [
        ("Alt(5)", "4*regular", "regular + vector*vector"),
        ("matrices(mod=3, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])", "9*regular", "vector^2"),
        ("permutations(a=(1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18))", "vector^2", "vector^2"),
        ("product(Cyclic(6), Dihedral(5))", "4*regular", "vector[1]*regular[2]"),
    ],
)
def test_the_dimension_is_the_inner_product_of_the_characters(theory, inputs, outputs):
    steps = list(zip(elements_of(theory, inputs), elements_of(theory, outputs), strict=True))
    pairs = [tuple(np.eye(len(each)) for each in steps[0])]
    probe, seen = np.arange(len(steps[0][0])), set()
    for source, target in pairs:
        seen.add((source @ probe).tobytes())
        for left, right in steps:
            if (key := (left @ (source @ probe)).tobytes()) not in seen:
                seen.add(key)
                pairs.append((left @ source, right @ target))
    layer = randomised(EquivariantLinear(theory, inputs, outputs))
    assert layer.dimension == round(np.mean([np.trace(a) * np.trace(b) for a, b in pairs]))
    rows = torch.randn(3, layer.in_features, dtype=torch.float64)
    for source, target in ((torch.tensor(a), torch.tensor(b)) for a, b in steps):
        torch.testing.assert_close(layer(rows @ source.T), layer(rows) @ target.T)


@pytest.mark.parametrize(
    ("theory", "space", "shape", "dimension"),
    [
        ("Sym(100)", "vector*vector", (100, 100), 15),
        ("Alt(21)", "vector^3", (21, 21, 21), 203),
        ("product(Sym(60), O(3))", "vector[1]*vector[1]*vector[2]", (60, 60, 3), 15),
    ],
)
def test_large_symmetric_groups_are_never_listed(theory, space, shape, dimension):
    layer = randomised(EquivariantLinear(theory, space, space))
    rows, cycle = torch.randn(2, *shape, dtype=torch.float64), torch.arange(shape[0]).roll(5)

    def moved(grid):
        for axis in (at for at, length in enumerate(shape, 1) if length == shape[0]):
            grid = grid.reshape(rows.shape).index_select(axis, cycle)
        return grid.flatten(1)

    assert layer.dimension == dimension
    torch.testing.assert_close(layer(moved(rows)), moved(layer(rows.flatten(1))))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("case", ["plane", "complex", "quaternionic", "rigid motions"])
def test_another_choice_of_basis_loads_the_same_function(case, monkeypatch):
    saved = randomised(EquivariantLinear(*CASES[case]))
    attempt, draws = splitting._attempt, np.random.default_rng(1)
    monkeypatch.setattr(
        splitting, "_attempt", lambda matrices, rounds, _: attempt(matrices, rounds, draws)
    )
    other, rows = (
        randomised(EquivariantLinear(*CASES[case])),
        torch.randn(3, saved.in_features).double(),
    )
    assert not torch.allclose(other(rows), saved(rows))
    other.load_state_dict(saved.state_dict())
    assert torch.equal(other(rows), saved(rows))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("case", ["complex", "diagrams", "rigid motions", "rotations"])
def test_it_is_an_ordinary_module(case):
    layer = EquivariantLinear(*CASES[case])
    rows = torch.randn(2, 3, layer.in_features)
    outputs = layer(rows)
    torch.testing.assert_close(layer(rows[1, 2]), outputs[1, 2])
    assert layer(rows[:0]).shape == (0, 3, layer.out_features)
    assert outputs.is_contiguous()
    torch.testing.assert_close(copy.deepcopy(layer).double()(rows.double()).float(), outputs)
    with torch.autocast("cpu"):
        torch.testing.assert_close(layer(rows).float(), outputs, atol=0.1, rtol=0.1)
    with pytest.raises(AlgebraError, match="It expects"):
        layer(rows[..., 1:])


def test_spaces_given_by_keyword():
    turn, flip = [[0, -1], [1, 0]], [[1, 0], [0, -1]]
    layer = EquivariantLinear(
        "Dihedral(4)", "pair", "vector", vector={"r": [2, 3, 4, 1], "f": [1, 4, 3, 2]},
        pair="2*arrow", arrow=[turn, flip],
    )  # fmt: skip
    assert (layer.in_features, layer.out_features, layer.dimension) == (4, 4, 2)
    with pytest.raises(AlgebraError, match="break the law"):
        EquivariantLinear("Dihedral(3)", "arrow", "arrow", arrow=[turn, flip])
    with pytest.raises(AlgebraError, match="no argument `bais`"):
        EquivariantLinear("Dihedral(3)", "vector", "vector", bais=False)


@pytest.mark.parametrize(
    "case",
    [
        ("Dihedral(4)", "2*regular", "3*regular"),
        ("Dihedral(4)", "vector + scalar", "regular"),
        ("SO(3)", "vector*vector + vector + scalar", "2*(vector + scalar)"),
    ],
)
def test_the_fused_function_has_the_derivatives_of_its_steps(case, monkeypatch):
    monkeypatch.setattr(linear, "WIDEST_NARROW", 0)
    layer = randomised(EquivariantLinear(*case))
    rows = torch.randn(layer.in_features, 5, dtype=torch.float64).T.requires_grad_()
    leaves = [rows, *layer.parameters()]

    def derivatives():
        first = torch.autograd.grad(layer(rows).sin_().sum(), leaves)
        (slope,) = torch.autograd.grad(layer(rows).sin().sum(), rows, create_graph=True)
        summed = torch.autograd.grad(layer(rows).sum(), leaves)
        return layer(rows), first, summed, torch.autograd.grad(slope.square().sum(), leaves)

    assert layer.layer.fused
    fused = derivatives()
    layer.layer.fused = False
    torch.testing.assert_close(fused, derivatives())


@pytest.mark.parametrize("case", ["rotations", "reflections"])
def test_a_matrix_laid_out_directly_equals_the_product_with_the_bases(case):
    text, inputs, outputs = CASES[case]
    layer = randomised(EquivariantLinear(theory_of(text), inputs, outputs))
    rows = torch.randn(4, layer.in_features, dtype=torch.float64)
    outputs = layer(rows)
    assert layer.layer.direct is not None
    layer.layer.direct = None
    torch.testing.assert_close(outputs, layer(rows), atol=1e-12, rtol=1e-12)


def test_the_direct_layout_follows_a_loaded_basis():
    space = "3*scalar + 3*vector + 3*vector*vector"
    saved, other = (randomised(EquivariantLinear("SO(3)", space, space)) for _ in range(2))
    assert other.layer.direct is not None
    saved.layer.direct = None
    saved.layer.analysis.assign(saved.layer.analysis.exact() * torch.randn(39, 1).sign())
    rows = torch.randn(4, 39, dtype=torch.float64)
    assert not torch.allclose(other(rows), saved(rows))
    other.load_state_dict(saved.state_dict())
    assert other.layer.direct is not None
    torch.testing.assert_close(other(rows), saved(rows), atol=1e-12, rtol=1e-12)
