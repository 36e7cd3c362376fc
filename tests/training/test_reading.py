"""`fit`, `predict` and `score` take every form of data, for plain and for compiled models."""

import copy
import itertools
import pickle

import polars as pl
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, StackDataset, TensorDataset

import algebra_dsl as ad
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.training import pairs
from algebra_dsl.training.reading import ExampleReader
from tests.processes import run_script
from tests.training.helpers import WORDS, WRITHES, build, same_weights

X = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
LABELS = (X[:, 0] > 0).long()
SWAP = ad.action("Cyclic(2)", a=lambda x: x.flip(-1))


def linear(out=2):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Linear(4, out)


def fit(model, *data, **keywords):
    return ad.fit(
        model, *data, **{"epochs": 12, "batch": 16, "rate": 0.2, **keywords}, progress=False
    )


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, LABELS, strict=True)


@pytest.mark.parametrize(
    "data",
    [
        (X, LABELS),
        (X.double().numpy(), LABELS.tolist()),
        (X.tolist(), LABELS[:, None]),
        (TensorDataset(X, LABELS),),
        (DataLoader(TensorDataset(X, LABELS), 20, shuffle=True, drop_last=True),),
        (Stream(),),
        (list(zip(X, LABELS.tolist(), strict=True)),),
    ],
    ids=["tensors", "arrays", "lists", "dataset", "loader", "stream", "pairs"],
)
def test_a_classifier_learns_from_any_form_of_data(data):
    net, state = linear(), torch.get_rng_state()
    result = fit(net, *data)
    assert result.metrics["train_accuracy"] > 0.95
    assert len(result.history) == 12
    assert not net.training
    assert torch.get_rng_state().equal(state)


def test_a_dataset_takes_the_same_steps_as_its_tensors_and_a_seed_changes_them():
    first, second, third = linear(), linear(), linear()
    fit(first, X, LABELS)
    fit(second, TensorDataset(X, LABELS))
    fit(third, X, LABELS, seed=1)
    assert same_weights(first, second)
    assert not same_weights(first, third)


def test_validation_is_held_out_and_scored_like_score():
    net = linear()
    held_out = DataLoader(TensorDataset(X, 1 - LABELS), 7)
    metrics = fit(net, X, LABELS, validation=held_out).metrics
    assert metrics["validation_accuracy"] == pytest.approx(1 - metrics["train_accuracy"])
    scores = ad.score(net, X, LABELS)
    assert scores["loss"] == pytest.approx(nn.functional.cross_entropy(net(X), LABELS).item())
    assert fit(net, X, LABELS, validation=0.25).metrics["train_examples"] == 72


def test_parts_of_inputs_and_outputs():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.LazyLinear(1)

        def forward(self, x, offset):
            return {"energy": self.layer(x)[:, 0] + offset, "forces": self.layer(x), "note": x}

    targets = {"energy": X[:, 1] + X[:, 0], "forces": X[:, 1:2]}
    assert fit(Pair(), (X, X[:, 0]), targets, loss="mse").metrics["validation_mse"] < 1e-3


def test_one_logit_pixels_and_a_loss_of_ones_own():
    assert fit(linear(1), X, LABELS, task="classification").metrics["train_accuracy"] > 0.95
    images = X.view(24, 1, 4, 4)
    metrics = fit(nn.Conv2d(1, 2, 1), images, images[:, 0] > 0, batch=4).metrics
    assert metrics["train_accuracy"] > 0.95
    net = linear(1)
    fit(net, X, X[:, :1], loss=lambda outputs, targets: (outputs + targets).square())
    assert net.weight[0, 0].item() == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize(("outputs", "out"), [(None, 1), (SWAP, 4)])
def test_laws_pull_the_module_towards_them(outputs, out):
    def error(weight):
        net, targets = linear(out), X[:, :1].expand(-1, out)
        metrics = fit(net, X, targets, laws=SWAP, outputs=outputs, law_weight=weight).metrics
        return metrics["train_law_loss"]

    assert error(30) < error(0) / 50


def test_laws_of_words_follow_the_labels_of_each_position():
    words = torch.ones(32, 6, dtype=torch.int64)
    net = nn.Sequential(nn.Embedding(2, 4), nn.Linear(4, 2))
    metrics = fit(net, words, words.cumsum(1) % 2, laws="Cyclic(2)", epochs=1).metrics
    assert metrics["train_law_loss"] == 0  # It gives one output at every position.


def test_a_compiled_model_takes_a_dataset_a_task_and_laws():
    first, second = build(), build()
    fit(first, WORDS, WRITHES, epochs=1, rate=0.01, loss="mse")
    dataset = torch.utils.data.StackDataset(WORDS, WRITHES)
    fit(second, dataset, epochs=1, rate=0.01, loss="mse")
    assert same_weights(first, second)
    assert first.task.loss == "mse"
    third = build()
    fit(third, WORDS, WRITHES, epochs=1, rate=0.01, loss="mse", laws="<s1, s2 | s1 = s2>")
    assert not same_weights(first, third)


@pytest.mark.parametrize("out", [1, 2])
@pytest.mark.parametrize("form", [lambda *x: x, lambda *x: [DataLoader(StackDataset(*x), 7)]])
def test_a_plain_module_takes_text_labels_and_remembers_them(form, out):
    net, names = linear(out), [("yes" if x else "no") for x in LABELS]
    accuracy = fit(net, *form(X, names), validation=0).metrics["train_accuracy"]
    twin = pickle.loads(pickle.dumps(net))
    right = [a == b for a, b in zip(ad.predict(twin, X), names, strict=True)]
    assert sum(right) / 96 == pytest.approx(accuracy)
    assert accuracy > 0.95
    assert ad.score(twin, X[X[:, 0] > 1], ["yes"] * int((X[:, 0] > 1).sum()))["accuracy"] == 1
    with pytest.raises(ad.AlgebraError, match="not known which outputs"):
        ad.score(linear(out), X, ["yes"] * 96)


def test_predict_takes_any_module():
    net = nn.Sequential(linear(3), nn.Dropout())
    torch.testing.assert_close(ad.predict(net, X.repeat(3, 1).numpy()), net[0](X).repeat(3, 1))
    assert net.training
    outputs, (_, cells) = ad.predict(lstm := Last(), {"x": X[:, None]})
    torch.testing.assert_close((outputs, cells), (lstm(X[:, None])[0], lstm(X[:, None])[1][1]))
    images, pixels = X.view(12, 1, 16, 2), nn.Conv2d(1, 2, 1)
    fit(pixels, images, images[:, 0] > 0, epochs=1)
    assert ad.predict(pixels, images) == pixels(images).argmax(1).tolist()


class Last(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 2, batch_first=True)

    def forward(self, x):
        outputs, states = self.lstm(x)
        return outputs, tuple(each[0] for each in states)


def test_a_compiled_model_takes_a_loss_function():
    named, own = (build(rest="regularize all with weight=1") for _ in range(2))
    fit(named, WORDS, WRITHES, epochs=1, loss="mse")
    fit(own, WORDS, WRITHES, epochs=1, loss=lambda outputs, y: (outputs[:, 0] - y).square())
    assert same_weights(named, own, 1e-5)
    model, seen = build("linear(out=2)", "classification"), set()

    def loss(logits, indices):
        seen.update(indices.tolist())
        return nn.functional.cross_entropy(logits, indices, label_smoothing=0.1)

    signs = ["up" if each > 0 else "down" for each in WRITHES]
    assert fit(model, WORDS, signs, loss=loss, rate=0.1).metrics["train_accuracy"] > 0.9
    assert (seen, ad.predict(model, ["s1 s2"])) == ({0, 1}, ["up"])


@pytest.mark.parametrize("per_prefix", [False, True])
def test_a_compiled_model_takes_the_batches_of_a_loader(per_prefix):
    labels = [[str(k > 0) for k in word] if per_prefix else str(sum(word) > 0) for word in WORDS]
    model, sizes = build("linear(out=2)", "classification"), []
    model.readout.register_forward_hook(
        lambda x, given, _: (x.training and sizes.append(len(*given))) or None
    )
    loader = DataLoader(StackDataset(WORDS, labels), 40)
    metrics = fit(model, loader, epochs=2, polish=True).metrics
    assert sizes == [40, 40, 5] * 2
    assert (model.record.classes, metrics["per_prefix"]) == (["False", "True"], per_prefix)
    assert metrics["train_accuracy"] == pytest.approx(ad.score(model, WORDS, labels)["accuracy"])


def test_a_compiled_model_within_a_module_learns_its_laws():
    def law_loss(rest):
        inner = build(rest=rest)
        fit(nn.Sequential(inner, nn.Tanh()), [[0]] * 8, torch.zeros(8), epochs=30, rate=0.05)
        return torch.dist(*inner.represent([[1, 2, 1], [2, 1, 2]]))

    assert law_loss("regularize braid") < law_loss("check braid") / 3


@pytest.mark.parametrize("form", [TensorDataset, lambda *x: DataLoader(TensorDataset(*x), 4)])
def test_a_sample_of_sorted_examples_comes_from_all_over_them(form):
    rows = torch.arange(400.0)[:, None]
    feed = ExampleReader(nn.Identity(), TrainSettings()).read(form(rows, rows))
    sample = torch.cat([inputs for inputs, _ in feed.sample(40)])
    assert (len(sample), int(sample.min()), sample.max() > 350) == (40, 0, True)


def test_a_stream_need_not_end():
    class Endless(IterableDataset):
        def __iter__(self):
            return itertools.cycle(Stream())

    metrics = fit(linear(), Endless(), epochs=None, steps=60).metrics
    assert (metrics["train_accuracy"] > 0.95, metrics["train_examples"]) == (True, 960)


def test_frames_are_read_by_the_names_of_their_columns():
    frame, net, plain = pl.DataFrame(X.numpy(), list("abcd")), linear(1), linear(1)
    fit(net, frame, frame.select(y="a"))
    fit(plain, X, X[:, 0])
    assert same_weights(net, plain)
    shuffled = frame.select(pl.lit("note"), "d", "c", "b", "a")
    assert ad.predict(net, shuffled).equal(ad.predict(net, X))
    with pytest.raises(ad.AlgebraError, match="lacks `a`"):
        ad.predict(net, frame.drop("a"))
    with pytest.raises(ad.AlgebraError, match="column `literal` is not all numbers"):
        fit(linear(1), shuffled, frame["a"])
    words = pl.DataFrame({"word": WORDS, "y": [str(each > 0) for each in WRITHES]})
    model = build("linear(out=2)", "")
    fit(model, words, words["y"], epochs=1)
    assert ad.predict(model, words) == ad.predict(model, WORDS)


def test_a_nan_names_its_layer_and_the_module_is_restored():
    class Log(nn.Module):
        def forward(self, x):
            return x.log() if self.training else x

    net = nn.Sequential(nn.BatchNorm1d(4), nn.Sequential(linear(), Log()), nn.Linear(2, 2))
    net[2].eval()
    before = copy.deepcopy(net)
    with pytest.raises(ad.AlgebraError, match=r"the layer `1.1` \(Log\) is the first"):
        fit(net, X, LABELS)
    assert same_weights(net, before)
    assert [part.training for part in net.modules()] == [p.training for p in before.modules()]
    assert not any(part._forward_hooks for part in net.modules())


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ((X,), {}, "needs targets"),
        ((X, LABELS[:5]), {}, "96 inputs but 5 targets"),
        (((X, X[:5]), LABELS), {}, "differ in their first axis"),
        ((X[:, :3], LABELS), {}, r"failed on the inputs, of shape \[16, 3\]"),
        ((X, LABELS + 1), {}, "label 2, but the module scores 2 classes"),
        ((X, list("abc") * 32), {}, "3 classes, but the model has 2 outputs"),
        ((X, X), {}, r"shape \[96, 4\], but .* \[96, 2\]"),
        ((X.where(X < 2.5, torch.nan), LABELS), {}, r"inputs\[\d+\] holds NaN"),
        ((TensorDataset(X),), {}, "must be `.input, target.`"),
        ((TensorDataset(X, LABELS), LABELS), {}, "its own targets"),
        ((Stream(),), {"validation": 0.5}, "no share"),
        ((X, LABELS), {"task": "classify"}, "Did you mean `classification`"),
        ((X, LABELS), {"polish": True}, "does not apply to a plain module"),
        ((X, LABELS), {"epoch": 3}, "Did you mean `epochs`"),
        ((X, LABELS), {"outputs": SWAP}, "belongs to `laws`"),
        ((X, LABELS), {"laws": SWAP, "law_weight": -1}, "from 0 up"),
        ((X, LABELS), {"laws": "Sym(3)"}, "integer tensor"),
    ],
)
def test_faults_name_their_cause_and_change_nothing(data, keywords, message):
    net = linear()
    with pytest.raises(ad.AlgebraError, match=message):
        fit(net, *data, **keywords)
    assert same_weights(net, linear())
    assert net.training


RANKS = """
import copy, torch, algebra_dsl as ad
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, Subset, TensorDataset
torch.manual_seed(0)
x, start = torch.randn(41, 4), torch.nn.Linear(4, 1)
odd, swap = TensorDataset(x, x[:, 0]), ad.action("Cyclic(2)", a=lambda x: x.flip(-1))
even = Subset(odd, range(40))
def trained(source, **settings):
    net, settings = copy.deepcopy(start), {"validation": source, "batch": 7} | settings
    metrics = ad.fit(net, source, laws=swap, epochs=3, rate=0.1, progress=False, **settings).metrics
    return net.weight, [metrics[name] for name in metrics if name.endswith(("mse", "examples"))]
whole = [trained(odd), *(trained(DataLoader(data, 8)) for data in (odd, even))]
whole.append(trained(odd, batch=99))
torch.distributed.init_process_group("gloo")
rank, sampler = torch.distributed.get_rank(), DistributedSampler(even, shuffle=False)
shard = Subset(odd, range(rank, 41, 2))
for expected, found in [
    (0, trained(odd)),
    (1, trained(DataLoader(odd, 8))),
    (1, trained(DataLoader(shard, 4))),
    (2, trained(DataLoader(even, 4, sampler=sampler))),
    (2, trained(DataLoader(even, batch_sampler=BatchSampler(sampler, 4, False)))),
    (3, trained(shard, batch=99)),
]:
    torch.testing.assert_close(found, whole[expected], rtol=1e-4, atol=1e-5)
net = torch.nn.Linear(4, 2)
ad.fit(net, DataLoader([(x[rank] + 1, "ab"[rank])]), epochs=40, rate=0.3, progress=False)
if rank == 0:  # Without the other.
    assert ad.score(net, x[:2] + 1, ["a", "b"])["accuracy"] == 1
torch.distributed.destroy_process_group()
"""


def test_two_ranks_reach_the_weights_of_one_process():
    assert run_script(RANKS, ranks=2)[0] == 0


def test_a_generator_trains_as_the_data_that_it_gives():
    loader = DataLoader(TensorDataset(X, LABELS), 16)
    for once, again in [
        (iter(loader), loader),
        (((x, y) for x, y in itertools.cycle(loader)), loader),
        (zip(X, LABELS, strict=True), TensorDataset(X, LABELS)),
    ]:
        first, second = linear(), linear()
        fit(first, once, epochs=None, steps=8)
        fit(second, again, epochs=None, steps=8)
        assert same_weights(first, second)


def test_pairs_that_cannot_be_read_are_refused(monkeypatch):
    batches = list(DataLoader(TensorDataset(X, LABELS), 16))

    class Once(IterableDataset):
        rest = iter(batches)

        def __iter__(self):
            return self.rest

    monkeypatch.setattr(pairs, "_MOST_KEPT_BYTES", 10**4)
    for data, message in [
        (batches, "one example, or a batch"),
        (DataLoader(Once(), None), r"iter\(loader\)"),
        (itertools.cycle(batches), "kept in memory"),
        ([(1, 2), (2, 1)], "needs targets"),
    ]:
        with pytest.raises(ad.AlgebraError, match=message):
            fit(linear(), data, epochs=1)


def test_a_last_row_joins_the_batch_before_it():
    net, sizes = nn.Sequential(nn.BatchNorm1d(4), linear()), []
    net.register_forward_hook(lambda net, _, out: sizes.extend([len(out)] * net.training))
    fit(net, X[:33], LABELS[:33], epochs=2, validation=0)
    assert sizes == [16, 17, 16, 17]


def test_laws_take_invariances():
    class Positions(nn.Linear):
        def forward(self, words):
            return super().forward(1.0 * (words * torch.arange(words.shape[1])).sum(1, True))

    data = torch.tensor([[1, 2], [2, 1]] * 8), torch.ones(16)
    result = fit(Positions(1, 1), *data, laws="Free(2)", invariances="conjugation", epochs=1)
    assert result.metrics["train_law_loss"] > 0
