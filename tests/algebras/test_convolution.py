import pytest
import torch
from torch.nn import functional

import algebra_dsl as ad
from algebra_dsl.algebras.groups.convolution import PointConvolution
from algebra_dsl.nn.lie.sequences import LieSequenceConv
from tests.lie_algebras import compiled

POINTS = "convolution(representation(), features=1, channels=[8, 8], neighbours=6)"
SAMPLED = "convolution(representation(), channels=[8], neighbours=3, lift=sampled, samples=2)"
SEQUENCES = "convolution(representation(), features=3, channels=[8, 8], window=3, lift=learned)"


def random(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "name", ["T(2)", "SO2", "SE2", "SO3", "SkewMotions", "Heisenberg", "Line", "SL2"]
)
@pytest.mark.sweep
def test_equivariance_is_an_exact_law_that_check_confirms(name):
    model = compiled(name, POINTS, "exact all")
    assert model.ledger["equivariance"].status == "exact"
    report = ad.check(model, pairs=16)
    assert report.passed
    assert 0 < report["equivariance"].error < 1e-5


@pytest.mark.parametrize(("name", "algebra"), [("SO2", POINTS), ("SE2", SAMPLED)])
@pytest.mark.sweep
def test_check_catches_absolute_coordinates(name, algebra, monkeypatch):
    convolve = PointConvolution._convolve
    monkeypatch.setattr(
        PointConvolution,
        "_convolve",
        lambda self, rows, present: convolve(self, rows, present) + 0.1 * rows[..., :1],
    )
    assert not ad.check(compiled(name, algebra), pairs=16)["equivariance"].passed


def test_check_catches_absolute_positions_in_a_sequence(monkeypatch):
    model, forward = compiled("T(2)", SEQUENCES, "exact all"), LieSequenceConv.forward
    assert ad.check(model, pairs=16).passed
    monkeypatch.setattr(
        LieSequenceConv,
        "forward",
        lambda self, x, mask: forward(self, x, mask) + 1e-3 * torch.arange(x.shape[1])[:, None],
    )
    assert not ad.check(model, pairs=16)["equivariance"].passed


@pytest.mark.parametrize("name", ["SE2", "SO3"])
def test_the_ledger_says_that_sampled_lifts_hold_on_average(name):
    model = compiled(name, SAMPLED)
    assert model.ledger["equivariance"].status == "checked"
    assert "on average" in model.ledger["equivariance"].reason
    assert ad.check(model, pairs=16).passed
    with pytest.raises(ad.AlgebraError, match=r"cannot be exact.*on average"):
        compiled(name, SAMPLED, "exact equivariance")


def test_learned_matrices_are_equivariant_as_far_as_they_keep_the_brackets():
    model = compiled("SO3", "convolution(matrices(dim=3), channels=[4], neighbours=3)")
    assert model.ledger["equivariance"].status == "checked"
    assert not ad.check(model, pairs=16, tolerance=1e-3)["equivariance"].passed
    generators = model.algebra.base.generators
    model(0.3 * random(2, 6, 3)).sum().backward()
    assert 0 < generators.grad.abs().max() < torch.inf
    with torch.no_grad():
        generators.copy_(compiled("SO3", "representation()").algebra.group.generators)
    assert ad.check(model, pairs=16).passed


@pytest.mark.parametrize("algebra", [POINTS, SEQUENCES])
@pytest.mark.parametrize("pool", ["mean", "sum", "max"])
def test_inputs_of_different_lengths_share_a_batch(algebra, pool):
    model = compiled("SE2", f"{algebra[:-1]}, pool={pool})")
    short, long = random(14, 3).split([4, 10])
    alone = torch.cat([model(short[None]), model(long[None])])
    torch.testing.assert_close(model([short.tolist(), long.numpy()]), alone)
    flagged = functional.pad(functional.pad(short, (0, 1), value=1), (0, 0, 2, 1))
    torch.testing.assert_close(model(flagged[None]), alone[:1])


def test_a_model_learns_shapes_upright_and_knows_them_turned(tmp_path):
    model = compiled(
        "SE2",
        "convolution(representation(dim=3), channels=[8], neighbours=6)",
        "readout linear(out=2)\n task classification",
    )
    labels = torch.arange(96) % 2
    clouds = random(96, 12, 2) * torch.tensor([[1, 1], [1, 0.05]])[labels, None]
    ad.fit(model, clouds[:64], labels[:64], epochs=15, batch=16, rate=0.03, progress=False)
    model.save(tmp_path)
    turned = clouds[64:] @ torch.tensor([[0.6, -0.8], [0.8, 0.6]]) + 5
    assert (ad.load_model(tmp_path)(turned).argmax(1) == labels[64:]).float().mean() > 0.85


@pytest.mark.parametrize(
    ("name", "algebra", "cause"),
    [
        ("Braid(3)", "convolution(matrices(dim=3))", "needs a Lie algebra"),
        ("SE2", "convolution(channels=[4])", "wraps `representation"),
        ("SE2", "convolution(representation(), neighbors=4)", "Did you mean `neighbours`"),
        ("SE2", "convolution(representation(), channels=[])", "widths of 1 to"),
        ("SE2", "convolution(representation(), channels=[60000, 60000])", "limit"),
        ("SE2", "convolution(representation(), window=3, neighbours=4)", "for sequences"),
        ("SE2", "convolution(representation(), window=3)", "needs `features`"),
        ("SE2", "convolution(representation(), lift=frames, samples=2)", "lift=sampled"),
        ("SL2", "convolution(representation(), lift=frames)", "Use the lift `exp`"),
    ],
)
def test_bad_declarations_are_explained(name, algebra, cause):
    with pytest.raises(ad.AlgebraError, match=cause) as caught:
        compiled(name, algebra)
    assert caught.value.span is not None


@pytest.mark.parametrize("inputs", [random(5, 3), random(2, 5, 2), random(2, 5, 4), ["J P"], []])
def test_bad_inputs_are_explained(inputs):
    with pytest.raises(ad.AlgebraError, match=r"\[batch, rows, 3\]|arrays of numbers"):
        compiled("SE2", POINTS)(inputs)


def test_what_a_padding_row_holds_does_not_matter():
    model, cloud = compiled("SE2", POINTS), random(1, 9, 3)
    padding = torch.tensor([[[torch.nan, torch.nan, torch.nan, 0]]])
    padded = torch.cat([functional.pad(cloud, (0, 1), value=1), padding], dim=1)
    torch.testing.assert_close(model(padded), model(cloud))


@pytest.mark.parametrize("size", [2, 3])
def test_a_group_with_reflections_keeps_them(size):
    text = f"model M of O({size}) {{ algebra convolution(representation(), [4]) exact all }}"
    model, rng = ad.parse(text).compile(), torch.Generator().manual_seed(0)
    points = torch.randn(2, 20, size, generator=rng)
    torch.testing.assert_close(model(points.flip(-1)), model(points))
    assert ad.check(model, pairs=8)["equivariance"].passed
    model.algebra.mirrored = False
    assert not torch.allclose(model(points.flip(-1)), model(points), atol=1e-3)


def test_other_discrete_generators_are_not_called_exact():
    program = ad.parse("""
        lie Spirals = matrices(J=[[0, -1], [1, 0]], discrete=[diag(2, 2)])
        model M of Spirals { algebra convolution(representation(), [4]) exact all }""")
    with pytest.raises(ad.AlgebraError, match="not to the discrete generators"):
        program.compile()
