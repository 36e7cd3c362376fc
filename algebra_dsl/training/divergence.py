"""Find the first stage of a model at which the numbers stop being finite."""

from __future__ import annotations

import torch
from torch import Tensor

from algebra_dsl.compiler import Model


def diagnose_model(model: Model, inputs: Tensor, targets: Tensor) -> tuple[str, str] | None:
    """The cause of a loss that is not finite on finite weights and data, and a mend."""
    algebra = model.algebra
    if cause := algebra.diagnose(inputs):
        return cause
    if not _finite(model.features(inputs)):
        return "the algebra's features overflowed", "Scale the inputs to about 1, or use float64."
    if not _finite(model(inputs)):
        return "the readout overflowed", "Use float64."
    if not _finite(model.law_loss()):
        weights = model.ledger.weights().items()
        broken = (name for name, weight in weights if not _finite(algebra.penalty({name: weight})))
        law = next(broken, None)
        return f"the law loss{f' of `{law}`' if law else ''} overflowed", "Lower its `weight`."
    if targets.is_floating_point() and _large(targets):
        largest = float(targets.abs().max())
        return f"the loss overflowed on a target of size {largest:.3g}", "Scale the targets down."
    return None


def _finite(*tensors: Tensor) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors)


def _large(values: Tensor) -> bool:
    return bool(values.abs().max() > torch.finfo(values.dtype).max ** 0.25)
