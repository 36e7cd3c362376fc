import copy
import os
import signal

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.loop import one_cycle, run_epochs
from algebra_dsl.training.objectives import IGNORED, TaskObjective, score, task_loss
from algebra_dsl.training.packing import pack, unpack
from tests.training.helpers import build, same_weights

MSE, CLASSES = Task("regression", "mse"), Task("classification", "cross_entropy")
INPUTS = torch.linspace(-1, 1, 30).view(10, 3).cos()
TARGETS = INPUTS.sum(1, keepdim=True)


def network(dropout=0.0):
    module = nn.Sequential(nn.Dropout(dropout), nn.utils.skip_init(nn.Linear, 3, 1))
    for weights in module.parameters():
        nn.init.constant_(weights, 0.1)
    return module


class Watched(TaskObjective):
    """Keeps its batches, and sends this process a signal in the middle of one step."""

    def __init__(self, module, signal_at=None, number=signal.SIGINT):
        super().__init__(module, MSE, (INPUTS, TARGETS))
        self.batches, self.signal_at, self.number = [], signal_at, number

    def forward(self, indices, step):
        self.batches.append(indices.tolist())
        if step == self.signal_at:
            os.kill(os.getpid(), self.number)
        return super().forward(indices, step)


def run(objective, checkpoint=None, evaluate=None, **settings):
    settings = TrainSettings(**{"epochs": 3, "batch": 4, **settings})
    return run_epochs(
        objective, 10, settings, progress=False, checkpoint=checkpoint, evaluate=evaluate
    )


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
    assert same_weights(objective.module, reference, 1e-6)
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
        kept.append(copy.deepcopy(objective.module))
        return {"validation_loss": losses[len(kept) - 1]}

    assert len(run(objective, evaluate=evaluate, epochs=9, patience=2)) == 4
    assert same_weights(objective.module, kept[1])
    assert not same_weights(objective.module, kept[3])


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
    objective = Watched(network())
    objective.module[1].weight.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(ad.AlgebraError, match="gradient overflowed"):
        run(objective, epochs=1, batch=10)


def test_prefix_losses_and_scores_skip_the_padding():
    outputs = torch.tensor([[[2.0, 0], [0, 1]], [[3, 0], [0, 9]], [[9, 0], [0, 9]]])
    targets = torch.tensor([[0, 0], [0, IGNORED], [IGNORED, IGNORED]])
    each = -outputs.log_softmax(-1)[..., 0]
    expected = (each[0].mean() + each[1, 0]) / 3
    assert task_loss(CLASSES, outputs, targets) == pytest.approx(expected.item())
    scores = score(nn.Identity(), CLASSES, (outputs, targets))
    assert scores == pytest.approx({"loss": expected.item(), "accuracy": 2 / 3})


def test_scores_in_chunks_are_those_of_the_whole():
    outputs = torch.linspace(0, 2, 5000)[:, None]
    scores = score(nn.Identity(), MSE, (outputs, torch.ones(5000, 1)))
    third = pytest.approx(1 / 3, abs=1e-3)
    assert scores == {"loss": third, "mse": third, "mae": pytest.approx(0.5, 1e-3), "accuracy": 0.5}
    assert "accuracy" not in score(nn.Identity(), MSE, (outputs, outputs))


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
