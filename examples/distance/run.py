"""A plain network learns a distance from noisy pairs, with and without the triangle inequality."""

from __future__ import annotations

from statistics import mean

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from examples.baseline_training import SEEDS

METRIC = ad.theory("""
theory Metric {
  sort Point
  op distance(p: Point, q: Point) -> Real
  law triangle(p, q, r): distance(p, r) <= distance(p, q) + distance(q, r)
}""")
DIM, PAIRS, NOISE = 3, 2000, 0.2
STEPS, BATCH, RATE, STEPS_BETWEEN_LOOKS = 1500, 128, 0.01, 50


class Distance(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = ad.nn.perceptron([2 * DIM, 64, 64, 1], "relu")

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        return self.layers(torch.cat([p, q], 1))[:, 0]


def true_distance(p: Tensor, q: Tensor) -> Tensor:
    """City blocks on a bent map."""
    return (p + p.roll(1, 1).sin() - q - q.roll(1, 1).sin()).abs().sum(1) / DIM


def noisy_pairs(count: int) -> tuple[Tensor, Tensor, Tensor]:
    p, q = torch.randn(2, count, DIM)
    return p, q, true_distance(p, q) + NOISE * torch.randn(count)


def run(seed: int, weight: float, steps: int = STEPS) -> tuple[float, float]:
    """The share of new triangles that break the law, and the error on new pairs."""
    torch.manual_seed(seed)
    net, (p, q, targets), held_out = Distance(), noisy_pairs(PAIRS), noisy_pairs(PAIRS // 4)
    fresh = torch.randn(2, 5000, DIM)
    metric = ad.interpret(METRIC, distance=net)
    optimizer = torch.optim.AdamW(net.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    best = torch.inf, net.state_dict()
    for step in range(1, steps + 1):
        rows = torch.randint(PAIRS, (BATCH,))
        loss = nn.functional.mse_loss(net(p[rows], q[rows]), targets[rows])
        if weight:
            loss = loss + weight * ad.law_loss(metric, latents=p[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % STEPS_BETWEEN_LOOKS == 0:
            error = nn.functional.mse_loss(net(*held_out[:2]), held_out[2]).item()
            if error < best[0]:
                best = error, {name: each.clone() for name, each in net.state_dict().items()}
    net.load_state_dict(best[1])
    rate = ad.check(metric, latents=fresh[0], pairs=20_000)["triangle"].rate
    return rate, nn.functional.mse_loss(net(*fresh), true_distance(*fresh)).item() ** 0.5


if __name__ == "__main__":
    for name, weight in (
        ("plain training", 0.0),
        ("with the law loss", 1.0),
        ("ten times it", 10.0),
    ):
        rates, errors = zip(*(run(seed, weight) for seed in SEEDS), strict=True)
        print(
            f"{name:18} triangles broken {mean(rates):.2%} ({min(rates):.2%} to {max(rates):.2%})"
            f"  RMSE {mean(errors):.3f} ({min(errors):.3f} to {max(errors):.3f})"
        )
