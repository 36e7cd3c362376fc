"""Padding, batching and causality, on small transformers with and without a planted fault."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from tests.testing.zoo import noise, seeded

IDS = noise(4, 8).abs().mul(4).long().clamp(max=8) + 1
RIGHT = (torch.arange(8) < torch.tensor([8, 5, 3, 6])[:, None]).long()


def tokens(mask=RIGHT):
    return {"input_ids": IDS * mask, "attention_mask": mask}


class Cache:
    def __init__(self, keys):
        self.layers, self.name = [SimpleNamespace(keys=keys, dtype=keys.dtype)], "cache"


@dataclass
class Output:
    states: torch.Tensor
    cache: Cache


class Attention(nn.Module):
    def __init__(self, masks, is_causal):
        super().__init__()
        self.project, self.masks, self.is_causal = nn.Linear(8, 24), masks, is_causal

    def forward(self, x, mask):
        queries, keys, values = self.project(x).chunk(3, -1)
        allowed = mask[:, None].bool() | (not self.masks)
        allowed = allowed & torch.ones(x.shape[1], x.shape[1]).bool().tril(
            0 if self.is_causal else 99
        )
        return (queries @ keys.mT).masked_fill(~allowed, -1e9).softmax(-1) @ values


class Transformer(nn.Module):
    def __init__(self, masks=True, is_causal=True, norm=None):
        super().__init__()
        self.embed, self.first = nn.Embedding(10, 8), Attention(True, True)
        self.second, self.norm = Attention(masks, is_causal), norm or nn.Identity()

    def forward(self, input_ids, attention_mask):
        x = self.embed(input_ids)
        x = x + self.first(x, attention_mask)
        x = self.norm(x.flatten(0, 1)).view(x.shape) + self.second(x, attention_mask)
        return Output(x, Cache(x.unflatten(2, (2, 4)).transpose(1, 2)))


LAWS = actions.padding() * actions.batching() * actions.causality()


@pytest.mark.parametrize(
    "mask", [RIGHT, RIGHT.flip(1), torch.ones_like(RIGHT)], ids=["right", "left", "none"]
)
def test_a_right_transformer_keeps_all_three(mask):
    report = ad.check(seeded(Transformer), LAWS, inputs=tokens(mask))
    assert (report.passed, report.warnings) == (True, ())
    assert max(ad.law_loss(seeded(Transformer), LAWS, tokens(mask)) for _ in range(8)) < 1e-10


@pytest.mark.parametrize(
    ("law", "fault", "mask", "layer"),
    [
        (actions.padding(), {"masks": False, "is_causal": False}, RIGHT, "second"),
        (actions.padding(), {"masks": False}, RIGHT.flip(1), "second"),
        (actions.padding(side="left"), {"masks": False}, torch.ones_like(RIGHT), "second"),
        (actions.causality(), {"is_causal": False}, RIGHT, "second"),
        (actions.batching(), {"norm": nn.BatchNorm1d(8)}, RIGHT, "norm"),
    ],
)
@pytest.mark.sweep
def test_a_planted_fault_is_found_with_its_layer(law, fault, mask, layer):
    net = seeded(lambda: Transformer(**fault))
    report = ad.check(net, law, inputs=tokens(mask))
    assert (report["equivariance"].verdict, report.layer) == ("violated", layer)
    assert sum(ad.law_loss(net, law, tokens(mask)) for _ in range(4)) > 1e-5


@pytest.mark.parametrize(
    "padded", [RIGHT == 0, torch.zeros(4, 8).masked_fill(RIGHT == 0, -torch.inf)]
)
def test_torchs_masks_mark_the_padding(padded):
    layer = seeded(lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)).eval()
    inputs = {"src": noise(4, 8, 4).float(), "src_key_padding_mask": padded}
    law = actions.padding(mask="src_key_padding_mask")
    assert ad.check(layer, law, inputs=inputs, outputs=law)
    assert not ad.check(lambda src, src_key_padding_mask: layer(src), law, inputs=inputs)


def test_a_final_state_as_wide_as_the_length_is_not_taken_for_positions():
    x = noise(3, 6, 2).float()
    report = ad.check(
        seeded(lambda: nn.LSTM(2, 6, batch_first=True)), actions.causality(), inputs=x
    )
    assert report.passed
    assert "says nothing of the outputs at `[1][0]`" in report.warnings[0]
    both_ways = seeded(lambda: nn.LSTM(2, 3, batch_first=True, bidirectional=True))
    assert not ad.check(both_ways, actions.causality(), inputs=x)
    assert ad.check(both_ways, actions.batching(), inputs=x)


def test_channels_first_and_a_leak_of_one_step():
    def convolution(left):
        return seeded(
            lambda: nn.Sequential(nn.ConstantPad1d((left, 2 - left), 0), nn.Conv1d(2, 2, 3))
        )

    x, law = noise(1, 2, 9).float(), actions.causality(-1)
    assert ad.check(convolution(2), law, inputs=x)
    assert not ad.check(convolution(1), law, inputs=x)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_an_output_that_depends_on_its_place_or_its_neighbours(count):
    x = noise(count, 4)
    assert ad.check(torch.tanh, actions.batching(), inputs=x)
    for broken in (
        lambda x: x + torch.arange(len(x))[:, None],
        lambda x: x.softmax(0),
        lambda x: x / len(x),
    ):
        assert not ad.check(broken, actions.batching(), inputs=x)


@pytest.mark.parametrize(
    ("law", "inputs"), [(actions.batching(), noise(1, 4)), (actions.causality(), torch.ones(2, 4))]
)
def test_inputs_that_cannot_test_the_law_do_not_pass(law, inputs):
    assert ad.check(torch.tanh, law, inputs=inputs)["equivariance"].verdict == "untested"


@pytest.mark.parametrize(
    ("function", "law", "inputs", "message"),
    [
        (torch.tanh, actions.padding(), noise(2, 4), "goes by the input 'attention_mask'"),
        (lambda x: x.sum(1), actions.causality(), noise(2, 4), "an axis of positions"),
        (torch.tanh, actions.causality(), noise(2, 1), "at least 2 positions"),
        (torch.tanh, actions.batching() * actions.flips(), noise(2, 4), "cannot be joined"),
    ],
)
def test_bad_input_is_named(function, law, inputs, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.check(function, law, inputs=inputs)


def test_symmetrize_mends_all_three_and_leaves_a_right_model_as_it_is():
    def states(net):
        return lambda input_ids, attention_mask: net(input_ids, attention_mask).states

    broken = states(seeded(lambda: Transformer(False, False)))
    exact = ad.symmetrize(broken, LAWS, outputs=actions.padding())
    for law in (actions.padding(), actions.causality()):
        assert not ad.check(broken, law, inputs=tokens())
        assert ad.check(exact, law, inputs=tokens())
    right, real = states(seeded(Transformer)), RIGHT.bool()
    same = ad.symmetrize(right, LAWS, outputs=actions.padding())
    torch.testing.assert_close(same(IDS, attention_mask=RIGHT)[real], right(IDS, RIGHT)[real])
    centred = ad.symmetrize(lambda x: x.cumsum(0), actions.batching())
    assert ad.check(centred, actions.batching(), inputs=noise(4, 2))


@pytest.mark.parametrize("place", [2, 10, 21])
def test_a_leak_into_one_position_is_found(place):
    def leaky(x):
        return x.cumsum(1) + x[:, place + 1, None] * (torch.arange(32) == place)

    assert not ad.check(leaky, actions.causality(), inputs=noise(2, 32))


def test_beside_an_encoder_only_the_decoders_inputs_change():
    def decoder(source, tgt):
        return tgt.cumsum(1) + source.sum(1, keepdim=True)

    inputs = {"source": noise(3, 6), "tgt": noise(6, 6)[3:]}
    assert ad.check(decoder, actions.causality(), inputs=inputs)
    assert not ad.check(decoder, {"source": actions.causality()}, inputs=inputs)
    pair = noise(3, 6), noise(3, 4)
    assert not ad.check(lambda a, b: (a, b.flip(1)), (None, actions.causality()), inputs=pair)


def test_a_maximum_that_sees_the_padding_and_a_batch_at_the_models_limit():
    inputs = {"x": (noise(4, 8).abs() * -RIGHT), "attention_mask": RIGHT}
    inputs = {key: each[1:] for key, each in inputs.items()}
    assert not ad.check(lambda x, attention_mask: x.amax(1), actions.padding(), inputs=inputs)

    def limited(x, attention_mask):
        return (x * torch.arange(8)[: x.shape[1]]).sum(1)

    assert ad.check(limited, actions.padding(), inputs=inputs)


def test_labels_are_padded_to_be_ignored_and_a_given_cache_is_left_alone():
    def loss(input_ids, attention_mask, labels, cache):
        cache.layers.append(cache.layers[0])
        logits = nn.functional.one_hot(input_ids, 10).float() * len(cache.layers)
        return nn.functional.cross_entropy(logits.mT, labels, reduction="none").sum(1)

    inputs = tokens(torch.ones_like(RIGHT)) | {"labels": IDS, "cache": Cache(noise(2))}
    assert ad.check(loss, actions.padding(), inputs=inputs)
    assert len(inputs["cache"].layers) == 1


def test_equal_examples_do_not_test_batching():
    report = ad.check(lambda x: x - x.mean(0), actions.batching(), inputs=torch.ones(4, 3))
    assert report["equivariance"].verdict == "untested"


def test_positions_on_the_last_axis_or_flattened_into_the_batch():
    batch = {"x": noise(4, 3, 8), "attention_mask": RIGHT}
    padding, causality = actions.padding(), actions.causality()
    assert ad.check(
        lambda x, attention_mask: x @ attention_mask[..., None].to(x), padding, inputs=batch
    )
    assert not ad.check(lambda x, attention_mask: x.mean(2), padding, inputs=batch)
    assert ad.check(lambda x: x.cumsum(1).flatten(), causality, inputs=noise(4, 8))
    assert not ad.check(lambda x: x.flip(1).flatten(), causality, inputs=noise(4, 8))


def test_positions_that_count_the_padding_are_pointed_to():
    class Placed(nn.Module):
        def __init__(self):
            super().__init__()
            self.places = nn.Embedding(32, 2)

        def forward(self, input_ids, attention_mask):
            return self.places(torch.arange(input_ids.shape[1])[None]) * input_ids[..., None]

    report = ad.check(seeded(Placed), actions.padding(), inputs=tokens(RIGHT.flip(1)))
    assert "first shows in what `places` is given" in report.layer_note


def test_symmetrize_finds_which_outputs_have_positions_and_drops_a_cache():
    def model(input_ids, attention_mask):
        x = input_ids.double()
        return x[:, :, None] * x[:, None], x.mean(1), Cache(x)

    pairs, means, cache = ad.symmetrize(model, actions.padding())(**tokens())
    torch.testing.assert_close(pairs, model(**tokens())[0])
    torch.testing.assert_close(means, (IDS * RIGHT).double().sum(1) / RIGHT.sum(1))
    assert cache is None


def test_outputs_that_end_with_the_longest_example_are_compared_as_far_as_they_go():
    def trimmed(x, attention_mask, leak=0):
        return (x + leak * x.mean(0))[:, : attention_mask.sum(1).max()]

    mask = torch.arange(7) < torch.tensor([[7], [5], [3], [2]])
    batch = {"x": torch.arange(28.0).view(4, 7).sin(), "attention_mask": mask}
    assert ad.check(trimmed, ad.actions.batching(), inputs=batch)
    assert not ad.check(lambda **x: trimmed(**x, leak=0.1), ad.actions.batching(), inputs=batch)
