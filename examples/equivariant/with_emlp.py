"""Train EMLP itself on its three tasks, with the examples that `run.py` uses.

Run it with a Python that has `emlp` installed. It needs neither torch nor algebra_dsl.
"""

from __future__ import annotations

import argparse
import time

import numpy as np
import objax
from emlp import groups, nn
from emlp.reps import Scalar, T, Vector

from examples.equivariant.tasks import SEEDS, Examples, relative_mse, splits, summary

SPACES = {
    "Invariant": (lambda: groups.O(5), 2 * Vector, Scalar),
    "Inertia": (lambda: groups.O(3), 5 * Scalar + 5 * Vector, T(2)),
    "Scattering": (groups.Lorentz, 4 * Vector, Scalar),
}


class Trainer:
    """One network, compiled once and started afresh for each run."""

    def __init__(self, name: str, channels: int) -> None:
        group, inputs, outputs = SPACES[name]
        self.name, self.build = name, lambda: nn.EMLP(inputs, outputs, group(), channels, 3)
        self.network = network = self.build()
        self.optimizer = optimizer = objax.optimizer.Adam(network.vars())
        gradient = objax.Grad(lambda x, y: ((network(x) - y) ** 2).mean(), network.vars())
        self.step = objax.Jit(
            lambda x, y, rate: optimizer(rate, gradient(x, y)), network.vars() + optimizer.vars()
        )
        self.predict = objax.Jit(network)

    def errors(self, seed: int, rate: float, steps: int, batch: int) -> list[float]:
        """On the validation examples, then on the test examples."""
        (inputs, targets), *held_out = splits(self.name)
        objax.random.DEFAULT_GENERATOR.seed(seed)
        self.network.vars().assign(self.build().vars().tensors())
        self.optimizer.vars().assign([0 * each for each in self.optimizer.vars().tensors()])
        # As in EMLP's own data sets, only the tasks with one scalar target are standardised.
        size, centre, spread = 1.0, 0.0, 1.0
        if targets.shape[1] == 1:
            size, centre, spread = inputs.std(), targets.mean(), targets.std()
        rng = np.random.default_rng(seed)
        for step in range(steps):
            rows = rng.choice(len(inputs), batch, replace=False)
            falling = rate * (1 + np.cos(np.pi * step / steps)) / 2
            self.step(inputs[rows] / size, (targets[rows] - centre) / spread, falling)

        def error(examples: Examples) -> float:
            outputs = np.asarray(self.predict(examples[0] / size))
            return relative_mse(outputs * spread + centre, examples[1])

        return [error(each) for each in held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(SPACES))
    parser.add_argument("--channels", type=int, default=384)
    parser.add_argument("--steps", type=int, default=2_000)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rates", type=float, nargs="+", default=[0.003, 0.01])
    arguments = parser.parse_args()
    schedule = arguments.steps, arguments.batch
    for name in arguments.tasks:
        trainer, start = Trainer(name, arguments.channels), time.process_time()
        tried = {rate: trainer.errors(SEEDS[0], rate, *schedule) for rate in arguments.rates}
        best = min(tried, key=lambda rate: np.nan_to_num(tried[rate][0], nan=np.inf))
        runs = [tried[best], *(trainer.errors(seed, best, *schedule) for seed in SEEDS[1:])]
        seconds = (time.process_time() - start) / (len(tried) + len(SEEDS) - 1)
        errors = summary([test for _, test in runs], ".1e")
        print(f"| {name} | EMLP, rate {best} | {errors} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
