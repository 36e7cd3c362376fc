import copy
import os
import signal

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import algebra_dsl as ad
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.loop import one_cycle, run_epochs
from algebra_dsl.training.objective import AddedLaws, Objective
from algebra_dsl.training.packing import pack, unpack
from algebra_dsl.training.supervised import read_problem
from algebra_dsl.training.tasks import IGNORED, task_loss
from tests.training.helpers import build, same_weights

CLASSES = Task("classification", "cross_entropy")
INPUTS = torch.linspace(-1, 1, 30).view(10, 3).cos()
TARGETS = INPUTS.sum(1, keepdim=True)


def network(dropout=0.0):
    module = nn.Sequential(nn.Dropout(dropout), nn.utils.skip_init(nn.Linear, 3, 1))
    for weights in module.parameters():
        nn.init.constant_(weights, 0.1)
    return module


class Watched(Objective):
    """Keeps its batches, and sends this process a signal in the middle of one step."""

    def __init__(self, module, signal_at=None, number=signal.SIGINT, batch=4):
        settings = TrainSettings(batch=batch, validation=0)
        problem = read_problem(module, INPUTS, TARGETS, None, None, "mse", settings, 0)
        super().__init__(problem, AddedLaws())
        self.batches, self.signal_at, self.number = [], signal_at, number

    def forward(self, data, step, steps):
        self.batches.append([INPUTS.tolist().index(row) for row in data[0].tolist()])
        if step == self.signal_at:
            os.kill(os.getpid(), self.number)
        return super().forward(data, step, steps)


def run(objective, checkpoint=None, evaluate=dict, **settings):
    settings = TrainSettings(**{"epochs": 3, **settings})
    return run_epochs(objective, settings, progress=False, checkpoint=checkpoint, evaluate=evaluate)


def opened(folder, resume):
    checkpoint = Checkpoint(folder, resume)
    checkpoint.open({"seed": 0})
    return checkpoint


def test_the_steps_are_those_of_plain_adamw():
    objective, reference = Watched(network()), network()
    run(objective, rate=0.1, weight_decay=0.3, clip=0.5)
    optimizer = torch.optim.AdamW(reference.parameters(), weight_decay=0.3)
    for step, batch in enumerate(objective.batches):
        share, momentum = one_cycle(step, 9)
        optimizer.param_groups[0].update(lr=0.1 * share, betas=(momentum, 0.999))
        optimizer.zero_grad()
        (reference(INPUTS[batch]) - TARGETS[batch]).square().mean().backward()
        nn.utils.clip_grad_norm_(reference.parameters(), 0.5)
        optimizer.step()
    assert same_weights(objective.model, reference, 1e-6)
    epochs = [[i for batch in objective.batches[at : at + 3] for i in batch] for at in (0, 3, 6)]
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs)
    assert epochs[0] != epochs[1]


def test_the_schedule_is_close_to_torchs():
    optimizer = torch.optim.Adam(network().parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=1000)
    for step in range(999):
        group = optimizer.param_groups[0]
        assert one_cycle(step, 1000) == pytest.approx((group["lr"], group["betas"][0]), abs=0.005)
        optimizer.step()
        schedule.step()


def test_patience_stops_early_and_restores_the_best_epoch():
    objective, losses, kept = Watched(network()), [3, 1, 2, None, 0], []

    def evaluate():
        kept.append(copy.deepcopy(objective.model))
        return {"validation_loss": losses[len(kept) - 1]}

    assert len(run(objective, evaluate=evaluate, epochs=9, patience=2)) == 4
    assert same_weights(objective.model, kept[1])
    assert not same_weights(objective.model, kept[3])


@pytest.mark.parametrize(("step", "number"), [(1, signal.SIGINT), (5, signal.SIGTERM), (8, 2)])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, step, number):
    whole, rest = Watched(network(0.5)), Watched(network(0.5))
    history = run(whole, patience=5)
    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt):
        run(Watched(network(0.5), step, number), opened(tmp_path, False), patience=5)
    assert run(rest, opened(tmp_path, True), patience=5) == history
    assert rest.batches == whole.batches[step + 1 :]
    assert same_weights(rest, whole)
    assert signal.getsignal(number) is handler


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[: len(content) - 1] + bytes([content[-1] ^ 1]), "damaged"),
        (lambda content: pack(unpack(content) | {"state": {}}), "damaged"),
        (lambda content: pack(unpack(content) | {"format": 2}), "newer"),
    ],
)
def test_a_spoiled_checkpoint_is_refused(tmp_path, spoil, message):
    checkpoint = opened(tmp_path, False)
    run(Watched(network()), checkpoint)
    checkpoint.path.write_bytes(spoil(checkpoint.path.read_bytes()))
    with pytest.raises(ad.AlgebraError, match=message):
        opened(tmp_path, True)


def test_a_gradient_that_overflows_in_the_last_step_is_caught():
    objective = Watched(network(), batch=10)
    objective.model[1].weight.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(ad.AlgebraError, match="gradient overflowed"):
        run(objective, epochs=1)


def test_prefix_losses_and_scores_skip_the_padding():
    outputs = torch.tensor([[[2.0, 0], [0, 1]], [[3, 0], [0, 9]], [[9, 0], [0, 9]]])
    targets = torch.tensor([[0, 0], [0, IGNORED], [IGNORED, IGNORED]])
    each = -outputs.log_softmax(-1)[..., 0]
    expected = (each[0].mean() + each[1, 0]) / 3
    assert task_loss(CLASSES, outputs, targets) == pytest.approx(expected.item())
    scores = ad.score(nn.Identity(), outputs, targets)
    assert scores == pytest.approx({"loss": expected.item(), "accuracy": 2 / 3})


def test_scores_in_chunks_are_those_of_the_whole():
    outputs = torch.linspace(0, 2, 5000)[:, None]
    scores = ad.score(nn.Identity(), outputs, torch.ones(5000, 1), loss="mse")
    third = pytest.approx(1 / 3, abs=1e-3)
    assert scores == {"loss": third, "mse": third, "mae": pytest.approx(0.5, 1e-3), "accuracy": 0.5}
    assert "accuracy" not in ad.score(nn.Identity(), outputs, outputs)


@pytest.mark.parametrize("steps", [1, 3, 5])
def test_steps_are_steps(steps):
    objective = Watched(network())
    assert len(run(objective, steps=steps)) == -(-steps // 3)
    assert len(objective.batches) == steps


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_updates_are_seen_under_autocast(dtype):
    net, x = nn.Sequential(network()[1], nn.Tanh()), INPUTS - INPUTS.mean(0)
    with torch.autocast("cpu", dtype):
        net(x)  # Autocast now holds a copy of the weights.
        metrics = ad.fit(net, x, -x[:, 0], steps=60, rate=0.3, validation=0, progress=False).metrics
        inside = ad.score(net, x, -x[:, 0])["mse"]
        assert torch.is_autocast_cache_enabled()
    assert max(metrics["train_mse"], inside, (net(x) + x[:, :1]).square().mean()) < 1e-3


def test_fit_works_without_gradients_outside():
    plain, other = network(), network()
    ad.fit(plain, INPUTS, TARGETS, steps=3, progress=False)
    with torch.inference_mode():
        ad.fit(other, INPUTS * 1, TARGETS * 1, steps=3, progress=False)
    assert same_weights(plain, other)


def test_extra_state_is_kept_with_the_best_weights():
    class Counting(nn.Linear):
        def get_extra_state(self):
            return self.notes

        def set_extra_state(self, state):
            self.notes = state

        def forward(self, x):
            self.notes["steps"] += self.training
            return super().forward(x)

    net = Counting(3, 1)
    net.notes = {"steps": 0, "unit": object}
    nn.init.zeros_(net.weight), nn.init.zeros_(net.bias)
    ad.fit(net, INPUTS, TARGETS, validation=(INPUTS, -TARGETS), patience=2, progress=False)
    assert net.notes == {"steps": 1, "unit": object}


class HostReads(TorchFunctionMode):
    """Counts the calls for which the host would wait for a device."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        names = ("item", "tolist", "nonzero", "equal", "__bool__", "__float__", "__int__")
        self.count += function.__name__ in names
        return function(*args, **kwargs or {})


def test_a_step_does_not_wait_for_the_host():
    def reads(steps):
        x = torch.ones(400, 3)
        with HostReads() as mode:
            ad.fit(nn.Linear(3, 2), x, x[:, 0].long(), steps=steps, batch=4, clip=1, progress=False)
        return mode.count

    assert reads(80) - reads(16) == 4


def test_a_nan_that_is_read_late_has_its_own_step_and_cause():
    rows = [(INPUTS[0] * (torch.nan if at == 5 else 1), TARGETS[0]) for at in range(30)]
    with pytest.raises(ad.AlgebraError, match="at step 6 of 30: the batch holds NaN"):
        ad.fit(network(), torch.utils.data.DataLoader(rows), epochs=1, progress=False)


@pytest.mark.parametrize(
    ("name", "value", "text", "message"),
    [
        ("epochs", 0, "0", "at least 1"),
        ("batch", 2.5, "2.5", "whole number"),
        ("rate", 0, "0", "above 0"),
        ("validation", 10, "10", "validation=0.1"),
        ("clip", -1, "-1", "at least 0"),
        ("polish", 1, "1", "`true` or `false`"),
        ("restart", 1, "1", "Did you mean `restarts`"),
    ],
)
def test_keywords_and_the_train_line_obey_the_same_rules(name, value, text, message):
    with pytest.raises(ad.AlgebraError, match=message):
        TrainSettings().override(**{name: value})
    with pytest.raises(ad.AlgebraError, match=message) as caught:
        build(rest=f"train {name}={text}")
    assert caught.value.span.line == 5


def test_keywords_override_only_what_they_name():
    settings = build(rest="train epochs=3, rate=0.5, polish=false").settings
    expected = TrainSettings(epochs=7, rate=0.5, polish=False)
    assert settings.override(epochs=torch.tensor(7), rate=None) == expected
