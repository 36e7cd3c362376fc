"""`predict` and `score` for sets, a few at a time."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.groups.particles import Particles
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.nn.modes import in_eval_mode
from algebra_dsl.nn.particles.sets import ListedSets
from algebra_dsl.training.sets.examples import in_parts
from algebra_dsl.training.sets.problem import SetProblem
from algebra_dsl.training.targets import ExampleError
from algebra_dsl.training.tasks import as_logits, chosen_classes


@torch.no_grad()
def predict_sets(model: Model, inputs: Any) -> Any:
    algebra = cast(Particles, model.algebra)
    sets = algebra.read(inputs).listed()
    with in_eval_mode([model]):
        parts = [_run(model, sets.take(rows.numpy())[0]) for rows in in_parts(algebra, sets)]
    outputs, totals = map(torch.cat, zip(*parts, strict=True))
    for values, owners in ((outputs, sets.owners), (totals, range(len(sets)))):
        for row in (~values.isfinite()).any(1).nonzero()[:1, 0].tolist():
            cause = "gives an output that is not finite"
            raise ExampleError("inputs", owners[row], cause, "Try the dtype float64.")
    if algebra.is_potential:
        return totals[:, 0], sets.shaped(outputs)
    if model.task is not None and model.task.kind == "classification":
        return _labels(model, sets, outputs if outputs.numel() else totals, bool(outputs.numel()))
    if not outputs.numel():
        return totals
    return (sets.shaped(outputs), totals) if totals.numel() else sets.shaped(outputs)


def score_sets(model: Model, inputs: Any, targets: Any, task: Any, loss: Any) -> dict[str, Any]:
    settings = TrainSettings(validation=0)
    scores = SetProblem(model, inputs, targets, None, task, loss, settings, 0).score(False)
    del scores["examples"]
    return scores


def _run(model: Model, sets: ListedSets) -> tuple[Tensor, Tensor]:
    """Energies are in float64, since their baseline leaves float32 too few digits."""
    algebra = cast(Particles, model.algebra)
    if not algebra.is_potential:
        outputs, totals = algebra.run(sets)
        return outputs, model.readout(totals)
    energies, forces = algebra.energies_and_forces(sets)
    whole = energies.cpu().double() + algebra.exact_baseline(sets)
    return forces, (whole.float() if forces.is_mps else whole).to(forces.device)


def _labels(model: Model, sets: ListedSets, scores: Tensor, per_particle: bool) -> list[Any]:
    logits = as_logits(scores, -1)
    classes = model.record.classes or list(range(logits.shape[-1]))
    labels, chosen = np.array(classes, dtype=object), chosen_classes(logits, classes).cpu()
    if not per_particle:
        return labels[chosen.numpy()].tolist()
    is_graph = sets.shape is not None and len(sets.shape) == 1
    if is_graph:
        return labels[sets.shaped(chosen).numpy()].tolist()
    return [labels[each.numpy()].tolist() for each in chosen.split(sets.sizes.tolist())]
