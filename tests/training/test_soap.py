import torch

import algebra_dsl as ad
from algebra_dsl.nn.modes import seeded


def test_soap_beats_adamw_on_a_badly_conditioned_regression():
    def error(optimizer):
        with seeded(0):
            turn = torch.linalg.qr(torch.randn(6, 6)).Q
            x, net = torch.randn(64, 6) * torch.logspace(0, -3, 6) @ turn, torch.nn.Linear(6, 3)
            y = x @ torch.randn(6, 3)
        settings = {"steps": 500, "rate": 0.1, "batch": 64, "validation": 0, "progress": False}
        return ad.fit(net, x, y, optimizer=optimizer, **settings).metrics["train_mse"]

    assert error("soap") < 0.5 * error("adamw")
