"""`ad.fit` on modules that were not compiled."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import algebra_dsl as ad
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
    ],
    ids=["tensors", "arrays", "lists", "dataset", "loader", "stream"],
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
    pairs = torch.utils.data.StackDataset(WORDS, WRITHES)
    fit(second, pairs, epochs=1, rate=0.01, loss="mse")
    assert same_weights(first, second)
    assert first.task.loss == "mse"
    third = build()
    fit(third, WORDS, WRITHES, epochs=1, rate=0.01, loss="mse", laws="<s1, s2 | s1 = s2>")
    assert not same_weights(first, third)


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
        ((X, LABELS[:5]), {}, "differ in their first axis"),
        ((X[:, :3], LABELS), {}, r"failed on the inputs, of shape \[16, 3\]"),
        ((X, LABELS + 1), {}, "label 2, but the module scores 2 classes"),
        ((X, ["a"] * 96), {}, "`targets` must be an array of numbers"),
        ((X, X), {}, r"returns \[16, 2\], and the targets are \[16, 4\]"),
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
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
torch.manual_seed(0)
x, start = torch.randn(40, 4), torch.nn.Linear(4, 1)
data, swap = TensorDataset(x, x[:, 0]), ad.action("Cyclic(2)", a=lambda x: x.flip(-1))
def weights(source):
    net = copy.deepcopy(start)
    ad.fit(net, source, laws=swap, epochs=3, batch=7, rate=0.1, progress=False)
    return net.weight
alone = weights(data), weights(DataLoader(data, 8)), weights(DataLoader(data, 8))
torch.distributed.init_process_group("gloo")
divided = DataLoader(data, 4, sampler=DistributedSampler(data, shuffle=False))
torch.testing.assert_close((weights(data), weights(DataLoader(data, 8)), weights(divided)), alone)
torch.distributed.destroy_process_group()
"""


def test_two_ranks_reach_the_weights_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "ranks.py").write_text(RANKS)
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launch, "--nproc-per-node=2", tmp_path / "ranks.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
