"""Where a new attempt starts the angles of `rotations`. Descent finds only those that are near."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.algebras.words.rotations import Rotations
from algebra_dsl.compiler import Model
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.theory import Theory
from algebra_dsl.theory.words import exponent_sums, invert
from algebra_dsl.training.skill import Yardstick
from algebra_dsl.training.tasks import IGNORED

_DRAWS, _MOST_WORDS, _MOST_ENTRIES = 4_096, 512, 2**22
_SNAPS = 8


@torch.no_grad()
@cpu_by_default()
def vary_angles(model: Model, yardstick: Yardstick | None, seed: int) -> None:
    """Draw angles over the whole circle, and keep those whose waves best explain the targets."""
    rng = torch.Generator().manual_seed(seed)
    for part in model.modules():
        if not (isinstance(part, Rotations) and part.learns and model.algebra.reads_words):
            continue
        count, planes = len(part.theory.generators), part.dim // 2
        draws = max(planes, min(_DRAWS, _MOST_ENTRIES // count))
        turns = torch.rand(count, draws, generator=rng, dtype=torch.float64) - 0.5
        angles = 2 * math.pi * _near_solutions(turns, part.theory)
        if yardstick is None:
            part.set_angles(angles[:, :planes])
        else:
            words, targets = _examples(yardstick, rng)
            table, signs = functional.pad(angles, (0, 0, 1, 0)), words.sign().double()
            phases = functional.embedding_bag(
                words.abs(), table, mode="sum", per_sample_weights=signs
            )
            part.set_angles(angles[:, _best_waves(phases, targets, planes)])


def _near_solutions(turns: Tensor, theory: Theory) -> Tensor:
    """Moved towards turns `[generators, draws]` at which each relation makes whole turns."""
    sums = []
    for relation in theory.relations:
        difference = exponent_sums(relation.lhs + invert(relation.rhs))
        sums += [tuple(sorted(difference.items()))] if difference else []
    for _ in range(_SNAPS):
        for powers in dict.fromkeys(sums):
            rows = [generator for generator, _ in powers]
            weights = turns.new_tensor([times for _, times in powers])
            total = weights @ turns[rows]
            turns[rows] -= weights[:, None] * (total - total.round()) / weights.square().sum()
    return turns


def _examples(yardstick: Yardstick, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Words, and their targets as rows of numbers. Of labelled prefixes, each word gives one."""
    words, targets = (each.cpu() for each in yardstick.training)
    rows = torch.randperm(len(words), generator=rng)[:_MOST_WORDS]
    words, targets = words[rows], targets[rows]
    if not yardstick.problem.classifies:
        return functional.pad(words, (0, 1)), targets.double().reshape(len(words), -1)
    if targets.ndim == 2:
        ends = (torch.rand(targets.shape, generator=rng) + (targets != IGNORED)).argmax(1, True)
        words, targets = words * (torch.arange(words.shape[1]) <= ends), targets.gather(1, ends)
    classes = targets.flatten().unique(return_inverse=True)[1]
    return functional.pad(words, (0, 1)), functional.one_hot(classes).double()


def _best_waves(phases: Tensor, targets: Tensor, count: int) -> list[int]:
    """Columns of `phases`, each the one that explains most of what the earlier ones have left."""
    waves = torch.stack([phases.cos(), phases.sin()])
    waves, left, chosen = waves - waves.mean(1, True), targets - targets.mean(0), list[int]()
    sizes = waves.square().sum((0, 1)).clamp(min=1)
    for _ in range(count):
        scores = (left.T @ waves).square().sum((0, 1)) / sizes
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
        pair = waves[..., chosen[-1]].T
        left = left - pair @ (torch.linalg.pinv(pair, atol=1e-6) @ left)
    return chosen
