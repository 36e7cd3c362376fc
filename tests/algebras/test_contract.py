"""Whatever its algebra, a model is an ordinary module."""

import copy

import pytest
import torch

import algebra_dsl as ad
from tests.algebras.r_matrices import JONES

PLANE = "of <x, y | [x, y]>"
WORDS = torch.tensor([[1, -2, 1], [2, 0, 0]])
DIRECTIONAL = "of Grid { algebra directional(beside=%s.x, above=%s.y)"
CONVOLUTION = "{ algebra convolution(representation(), channels=[4], "
# The start of a model block, and its words or the shape of its inputs.
MODELS = {
    "matrices": (f"{PLANE} {{ algebra matrices(dim=4)", WORDS),
    "representation": ("of Sym(3) { algebra representation() invariant conjugation", WORDS),
    "rotations": (f"{PLANE} {{ algebra rotations(dim=4)", WORDS),
    "scalars": (
        f"{PLANE} {{ algebra blocks(matrices(dim=2), "
        "representation(x=[[t, 1], [0, t]], y=[[I, t], [0, I]], t=learned(real)))",
        WORDS,
    ),
    "local": ("of Braid(3) { algebra local(R=learned(complex)) invariant conjugation", WORDS),
    "markov": (
        f"of Braid(3) {{ algebra local(R={JONES}, q=learned(complex, 2)) invariant markov",
        WORDS,
    ),
    "turned tiles": (DIRECTIONAL % ("Turns", "Turns"), (2, 3, 4)),
    "multiplied tiles": (DIRECTIONAL % ("Maps", "Maps"), (2, 3, 4)),
    "transport": (
        f"{PLANE} {{ algebra transport(vectors(4, product=x + y, identity=0, inverse=-x))",
        WORDS,
    ),
    "networks": (f"{PLANE} {{ algebra networks(4, hidden=[4])", WORDS),
    "lie": ("of SO3 { algebra matrices(dim=3)", (2, 3)),
    "clouds": (f"of SE2 {CONVOLUTION}neighbours=3)", (2, 6, 2)),
    "sequences": (f"of T(2) {CONVOLUTION}window=3, features=3, lift=learned)", (2, 6, 3)),
}


@pytest.fixture(params=MODELS)
def case(request):
    """A program, a model of it whose weights have moved, inputs, and its outputs."""
    start, inputs = MODELS[request.param]
    program = ad.parse(f"""
        model Turns {PLANE} {{ algebra rotations(dim=4) }}
        model Maps {PLANE} {{ algebra matrices(dim=4) }}
        model M {start} readout linear(out=2) }}""")
    model, rng = program.compile("M"), torch.Generator().manual_seed(0)
    inputs = torch.randn(inputs, generator=rng) if isinstance(inputs, tuple) else inputs
    with torch.no_grad():
        for weights in model.parameters():
            weights += 0.05 * torch.randn(weights.shape, generator=rng)
        return program, model, inputs, model(inputs)


def test_copies_agree_and_share_no_weights(case):
    program, model, inputs, outputs = case
    loaded = program.compile("M", seed=1).eval()
    loaded.load_state_dict(model.state_dict())
    for twin in (copy.deepcopy(model), loaded):
        torch.testing.assert_close(twin(inputs), outputs)
        (twin(inputs).sum() + twin.law_loss()).backward()
    assert all(weights.grad is None for weights in model.parameters())


def test_other_precisions_and_devices(case):
    _, model, inputs, outputs = case
    with torch.autocast("cpu"):
        torch.testing.assert_close(model(inputs).float(), outputs, atol=0.05, rtol=0.05)
    torch.testing.assert_close(model.double()(inputs), outputs.double(), atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(model.bfloat16()(inputs), outputs.bfloat16(), atol=0.05, rtol=0.05)
    assert model.to("meta")(inputs).shape == outputs.shape


def test_second_derivatives_match_finite_differences(case):
    _, model, inputs, _ = case
    weights, rng = list(model.double().parameters()), torch.Generator().manual_seed(1)
    direction = [torch.randn(each.shape, generator=rng, dtype=each.dtype) for each in weights]

    def gradient(**options):
        return torch.autograd.grad(model(inputs).square().sum(), weights, **options)

    def gradient_after(step):
        with torch.no_grad():
            for each, change in zip(weights, direction, strict=True):
                each += step * change
        return gradient()

    curvature = torch.autograd.grad(gradient(create_graph=True), weights, direction)
    pairs = zip(gradient_after(1e-6), gradient_after(-2e-6), strict=True)
    expected = tuple((ahead - behind) / 2e-6 for ahead, behind in pairs)
    torch.testing.assert_close(curvature, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.filterwarnings("error:Dynamo")
def test_torch_compile(case):
    _, model, inputs, outputs = case
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(model, backend="eager")(inputs), outputs)
