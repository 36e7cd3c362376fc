"""Learned operations beside the untrained ones, and beside a trivial guess."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import Any

from algebra_dsl.errors import AlgebraWarning
from algebra_dsl.training import distributed
from algebra_dsl.training.problem import Scores

SLIGHT = 1e-3
"""A difference of losses below this share of the baseline's counts for nothing."""
_SLIGHT_RETRIEVAL = 0.05
_NAMES = ("loss", "retrieval")


def compare(
    metrics: Mapping[str, Any], rivals: Mapping[str, Scores], validates: bool, progress: bool
) -> dict[str, Any]:
    """Report, warn, and give the metrics of the untrained model and the baseline, the `rivals`."""
    (_, untrained), (baseline_name, baseline) = rivals.items()
    on_training = _scores(metrics, "train")
    final = _scores(metrics, "validation") if validates else on_training
    data = "validation data" if validates else "training data"
    if progress:
        scores = {"the trained model": final, **rivals}
        width = max(map(len, scores))
        lines = (f"  {name:<{width}}  {_described(each)}" for name, each in scores.items())
        distributed.announce("\n".join([f"on the {data}:", *lines]))
    slight = SLIGHT * abs(baseline["loss"])
    better = [f"{name} ({_described(x)})" for name, x in rivals.items() if _beats(x, final, slight)]
    if better and distributed.rank() == 0:
        message = (
            f"on the {data}, the trained model ({_described(final)}) "
            f"is worse than {' and '.join(better)}"
        )
        hint = (
            "Check that the results belong to their operations, and that the algebra suits them. "
            "Then try more data, more `steps` or a lower `rate`."
        )
        warnings.warn(AlgebraWarning(message, hint=hint), stacklevel=5)
    parts = {"": on_training, "untrained_": untrained, "baseline_": baseline}
    named = {prefix + name: value for prefix, x in parts.items() for name, value in x.items()}
    return named | {"baseline": baseline_name}


def _scores(metrics: Mapping[str, Any], part: str) -> Scores:
    found = {name: metrics[key] for name in _NAMES if (key := f"{part}_{name}") in metrics}
    return {name: math.inf if value is None else value for name, value in found.items()}


def _beats(rival: Scores, final: Scores, slight: float) -> bool:
    lead = rival.get("retrieval", 0) - final.get("retrieval", 0)
    return rival["loss"] + slight < final["loss"] or lead > _SLIGHT_RETRIEVAL


def _described(scores: Scores) -> str:
    retrieval = f", retrieval {scores['retrieval']:.1%}" if "retrieval" in scores else ""
    return f"loss {scores['loss']:.3g}{retrieval}"
