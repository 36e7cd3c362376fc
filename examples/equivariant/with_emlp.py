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
    """One network, compiled once. Each training starts from the same weights."""

    def __init__(self, name: str, channels: int, seed: int) -> None:
        group, inputs, outputs = SPACES[name]
        np.random.seed(seed)  # EMLP draws its hidden tensors and products from NumPy's own state.
        objax.random.DEFAULT_GENERATOR.seed(seed)
        self.name, self.seed = name, seed
        network = nn.EMLP(inputs, outputs, group(), channels, 3)
        optimizer = objax.optimizer.Adam(network.vars())
        self.state = network.vars() + optimizer.vars()
        self.start = self.state.tensors()
        gradient = objax.Grad(lambda x, y: ((network(x) - y) ** 2).mean(), network.vars())
        self.step = objax.Jit(lambda x, y, rate: optimizer(rate, gradient(x, y)), self.state)
        self.predict = objax.Jit(network)

    def errors(self, rate: float, steps: int, batch: int) -> list[float]:
        """On the validation examples, then on the test examples."""
        (inputs, targets), *held_out = splits(self.name)
        self.state.assign(self.start)
        # As in EMLP's own data sets, only the tasks with one scalar target are standardised.
        size, centre, spread = 1.0, 0.0, 1.0
        if targets.shape[1] == 1:
            size, centre, spread = inputs.std(), targets.mean(), targets.std()
        rng = np.random.default_rng(self.seed)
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
    parser.add_argument("--channels", type=int, default=128)
    parser.add_argument("--steps", type=int, default=2_000)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rates", type=float, nargs="+", default=[0.003, 0.01])
    arguments = parser.parse_args()
    schedule = arguments.steps, arguments.batch
    for name in arguments.tasks:
        rates, errors, start = arguments.rates, [], time.process_time()
        for seed in SEEDS:
            trainer = Trainer(name, arguments.channels, seed)
            tried = {rate: trainer.errors(rate, *schedule) for rate in rates}
            best = min(tried, key=lambda rate: np.nan_to_num(tried[rate][0], nan=np.inf))
            rates = [best]  # The first seed chooses for all.
            errors.append(tried[best][1])
            print(f"seed {seed}, validation and test errors by rate: {tried}", flush=True)
        seconds = (time.process_time() - start) / (len(arguments.rates) + len(SEEDS) - 1)
        print(f"| {name} | EMLP, rate {best} | {summary(errors, '.1e')} | {seconds:.0f} s |")


if __name__ == "__main__":
    main()
