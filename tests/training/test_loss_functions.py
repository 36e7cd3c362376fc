import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.training.loss_functions import PairedLoss

OUTPUTS, TARGETS = torch.randn(2, 9, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize(
    ("outputs", "targets", "function"),
    [
        ((9, 1), (9,), lambda o, t: (o - t).abs().mean()),
        ((9,), (9, 1), lambda o, t: (o - t).abs()),
        ((9, 1), (9,), nn.L1Loss()),
        ((9, 1), (9,), lambda o, t: (o.squeeze(1) - t).abs().mean()),
        ((9, 1), (9,), lambda o, t: (o - t[:, None]).abs().mean()),
    ],
)
def test_each_output_meets_its_own_target(outputs, targets, function, offset):
    loss, wanted = PairedLoss(function), TARGETS + offset
    found = loss((OUTPUTS + offset).view(outputs), wanted.view(targets)).mean()
    torch.testing.assert_close(found, (OUTPUTS + offset - wanted).abs().mean())


def test_equal_targets_settle_nothing_and_parts_are_matched_by_name():
    loss = PairedLoss(lambda o, t: (o["energy"] - t["energy"]).square().mean())
    outputs = {"note": OUTPUTS, "energy": OUTPUTS[:, None]}
    for targets in (torch.ones(9), TARGETS):
        torch.testing.assert_close(
            loss(outputs, {"energy": targets}), (OUTPUTS - targets).square().mean()
        )


@pytest.mark.parametrize("task", [None, "classification"])
def test_one_logit_learns_whole_number_labels_by_binary_cross_entropy(task):
    net, x = nn.Linear(1, 1), OUTPUTS.sign()[:, None]
    keywords = {"steps": 30, "rate": 0.5, "progress": False}
    ad.fit(net, x, (OUTPUTS > 0).long(), loss=nn.BCEWithLogitsLoss(), task=task, **keywords)
    assert net(x).sign().equal(x)
