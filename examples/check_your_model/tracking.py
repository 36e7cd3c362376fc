"""Does the law loss help an LSTM to track a product in A5 beyond the length it was trained on?"""

from __future__ import annotations

from typing import Any

from torch import nn

import algebra_dsl as ad
from examples.baseline_training import percent_range, rates, train_seeds
from examples.sequence_baselines import WordLSTM
from examples.state_tracking.run import accuracy_at_the_end, labelled

A5 = ad.theory("<a, b | a^2, b^3, (a b)^5>")
LENGTHS = (16, 100, 1_000)
RATES = rates(0.01, 0.03)

# A step with the law loss takes over twice as long, so the baseline may train that long too.
WAYS: dict[str, list[dict[str, Any]]] = {
    "20 epochs": [rate | {"epochs": 20} for rate in RATES],
    "50 epochs": [rate | {"epochs": 50} for rate in RATES],
    "20 epochs with the law loss": [
        rate | {"epochs": 20, "laws": A5, "law_weight": weight}
        for rate in RATES
        for weight in (0.03, 0.3)
    ],
}


def lstm(_seed: int) -> nn.Module:
    return WordLSTM(len(A5.generators), 96, 60, prefixes=True)


def rate_of_violation(net: nn.Module) -> float:
    """How often applying one relation amid 64 letters changes the predicted element."""
    report = ad.check(
        lambda words: net(words).argmax(-1),
        A5,
        per_position=True,
        letters=["a", "b", "b^-1"],
        max_length=74,
    )
    rates = [law.rates[64] for law in report.laws if law.name != "causality"]
    return sum(rates) / len(rates)


def main() -> None:
    training, validation = labelled(A5, 4_000, 16, seed=1), labelled(A5, 200, 100, seed=2)
    tests = [labelled(A5, 40_000 // length, length, seed=3) for length in LENGTHS]
    print("| LSTM |", " | ".join(f"length {length:,}" for length in LENGTHS), "| broken |")
    for name, choices in WAYS.items():
        nets = train_seeds(lstm, "classification", training, validation, choices, batch=64)
        cells = [percent_range([accuracy_at_the_end(net, test) for net in nets]) for test in tests]
        cells.append(percent_range([rate_of_violation(net) for net in nets]))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
