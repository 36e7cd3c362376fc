import pytest
import torch
from torch.nn import functional
from torch.profiler import profile

from algebra_dsl import AlgebraError
from algebra_dsl.nn.lie.groups import LieGroup
from algebra_dsl.nn.lie.sequences import LieSequenceConv
from tests.lie_algebras import lie

SHIFTS = LieGroup.of(lie("T(1)"), compact=False)
LIFTED = ["T(3)", "SO2", "SE2", "SO3", "Heisenberg", "Line"]


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def scrambled(group, window=4, **options):
    layer = LieSequenceConv(group, 5, 3, window, **options).double()
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return layer


def by_definition(layer, sentence):
    """Absolute elements, and the whole kernel matrix for every pair."""
    group, step = layer.group, layer._steps()[0] / ((layer.window - 1) // 2)
    lifted = [group.exp(i * step) @ group.exp(layer.lift(x)) for i, x in enumerate(sentence)]
    outputs = []
    for i, u in enumerate(lifted):
        total = layer.bias
        for j, v in enumerate(lifted):
            if -((layer.window - 1) // 2) <= j - i <= layer.window // 2:
                coefficients = layer.kernel(group.log(torch.linalg.inv(v) @ u))
                total = total + torch.tensordot(coefficients, layer.weight, 1) @ sentence[j]
        outputs.append(total)
    return torch.stack(outputs)


@pytest.mark.parametrize("window", [1, 2, 3, 4, 5, 7])
@pytest.mark.parametrize("learn_lift", [False, True])
def test_integer_translations_reproduce_conv1d(window, learn_lift):
    layer = LieSequenceConv(SHIFTS, 5, 3, window, learn_lift=learn_lift)
    weight, bias, features = torch.randn(3, 5, window), torch.randn(3), torch.randn(2, 9, 5)
    with torch.no_grad():
        layer.weight.copy_(weight.permute(2, 0, 1))
        layer.bias.copy_(bias)
    padded = functional.pad(features.mT, ((window - 1) // 2, window // 2))
    expected = functional.conv1d(padded, weight, bias).mT
    torch.testing.assert_close(layer(features), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", LIFTED)
def test_outputs_and_gradients_match_the_definition(name):
    layer = scrambled(lie(name), learn_lift=True)
    sentence = torch.randn(5, 5, dtype=torch.float64, requires_grad=True)
    fast, slow = layer(sentence[None])[0], by_definition(layer, sentence)
    torch.testing.assert_close(fast, slow)
    inputs = [sentence, *layer.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(fast.square().sum(), inputs),
        torch.autograd.grad(slow.square().sum(), inputs),
    )


@pytest.mark.parametrize(("name", "learn_lift"), [("T(1)", False), ("T(3)", True), ("SE2", True)])
@pytest.mark.parametrize("before", [0, 3])
def test_padding_does_not_change_a_sentence(name, learn_lift, before):
    layer = scrambled(lie(name), learn_lift=learn_lift)
    sentence = torch.randn(1, 6, 5, dtype=torch.float64)
    padded = functional.pad(sentence, (0, 0, before, 4), value=torch.nan)
    outputs = layer(padded, ~padded.isnan().any(-1))
    torch.testing.assert_close(outputs, functional.pad(layer(sentence), (0, 0, before, 4)))
    outputs.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


@pytest.mark.parametrize("learn_lift", [False, True])
def test_tokens_and_a_table_give_what_their_vectors_give(learn_lift):
    layer = scrambled(lie("T(2)"), learn_lift=learn_lift, basis=2)
    table = torch.randn(7, 5, dtype=torch.float64, requires_grad=True)
    tokens, mask = torch.randint(7, (3, 8)), torch.rand(3, 8) < 0.8
    shared = layer(table, mask, tokens=tokens.masked_fill(~mask, -100))
    plain = layer(table[tokens], mask)
    torch.testing.assert_close(shared, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), table) for y in (shared, plain)))


def test_no_allocation_is_as_large_as_the_per_pair_kernel():
    layer, features = (
        LieSequenceConv(lie("T(2)"), 64, 64, 3, learn_lift=True),
        torch.ones(1, 99, 64),
    )
    with profile(profile_memory=True) as run:
        layer(features).sum().backward()
    largest = max(event.self_cpu_memory_usage for event in run.events())
    assert 0 < largest < 4 * (99 * 3 * 64 * 64) / 10


@pytest.mark.parametrize("name", ["T(2)", "SE2"])
def test_autocast_and_half_precision(name):
    layer, features = scrambled(lie(name), learn_lift=True).float(), torch.randn(2, 6, 5)
    expected = layer(features)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(layer(features).float(), expected, atol=0.1, rtol=0)
    halved = layer.bfloat16()(features.bfloat16())
    torch.testing.assert_close(halved, expected.bfloat16(), atol=0.1, rtol=0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda layer: layer(torch.ones(2, 5, 9)), "channels come last"),
        (lambda layer: layer(torch.ones(2, 9, 5), torch.ones(2, 8)), r"`mask` must be \[2, 9\]"),
        (lambda layer: layer(torch.ones(2, 0, 5)), "length 0"),
        (lambda _: LieSequenceConv(SHIFTS, 5, 3, 0), "`window` is a whole number"),
        (lambda _: LieSequenceConv("SE2", 5, 3, 3), "ad.theory"),
        (lambda _: LieSequenceConv(SHIFTS, 5, 3, 3, learn_lift=True).filters(), "token to token"),
    ],
)
def test_bad_input_is_explained(call, cause):
    with pytest.raises(AlgebraError, match=cause):
        call(LieSequenceConv(SHIFTS, 5, 3, 3))
