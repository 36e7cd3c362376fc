"""Without data: look for constants that keep the laws, and that tell the most words apart.

Descent on the law loss alone ends in a trivial solution nearly always. So the laws are solved from
many random starts, and the solutions are compared.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.shared.entries import LearnedEntries
from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.algebras.shared.self_fitting import SelfFitting
from algebra_dsl.algebras.words.local import Local
from algebra_dsl.algebras.words.matrices import LearnedMatrices
from algebra_dsl.budget import Budget
from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import pad_words
from algebra_dsl.laws.collapse import operation_samples
from algebra_dsl.laws.generators import LearnedConstants, pinnable_parts
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.representations import find_representation
from algebra_dsl.representations.starts import random_starts
from algebra_dsl.training.collapse import collapse_of, separation_penalty
from algebra_dsl.training.feeds import IndexedFeed
from algebra_dsl.training.polish.polishing import PolishResult, adopt, exact_models, projection
from algebra_dsl.training.polish.refit import Solution
from algebra_dsl.training.problem import LawsAlone, Scores, TaskLoss, finite_or_none

_STEPS_IN_AN_EPOCH = 20
_LEAST_VARIANCE = 0.25
_STARTS = 48
_MOST_UNKNOWNS_IN_ALL = 3_000
_FEWEST_STARTS = 4
_ENOUGH_SOLUTIONS = 12
_BUDGET = Budget(seconds=8)
_WORDS = 120
_ALIKE = 0.99
"""The cosine from which the values of two words count as multiples of each other."""
_WORST_CONDITION = 100.0
_UNKNOT_AND_TREFOIL = [[1, 0, 0], [1, 1, 1]]


class NoData(LawsAlone):
    """For laws that only descent can learn. The task is not to collapse."""

    model: Model

    def __init__(self, model: Model) -> None:
        if not (model.ledger.weights() or isinstance(model.algebra, SelfFitting)):
            raise AlgebraError(
                f"{model.name} has no law to learn, and there are no examples",
                hint="Give inputs and targets. Without them, only regularized laws are learned.",
            )
        self.model, self.training = model, IndexedFeed(Tensor.clone, _STEPS_IN_AN_EPOCH, 1)

    def loss(self, data: Tensor, step: int) -> TaskLoss:
        algebra, total = self.model.algebra, separation_penalty(self.model)
        for operation in () if algebra.reads_words else algebra.theory.operations:
            if operation.arity:
                spread = operation_samples(algebra, operation, None, {}).var(0).mean()
                total = total + (_LEAST_VARIANCE - spread).relu()
        return TaskLoss(total)

    def score(self, held_out: bool, final: bool = True) -> Scores:
        return {"loss": finite_or_none(float(self.model.law_loss())), "examples": 0}

    def latents(self) -> None:  # type: ignore[override]
        return None


@torch.no_grad()
@cpu_by_default()
def solve_laws(model: Model, seed: int) -> tuple[dict[str, Any], int]:
    """Pin the best solution that is found. Also gives the number of starts."""
    work = copy.deepcopy(model).cpu().double().eval()
    parts, rng = pinnable_parts(work), np.random.default_rng(seed)
    unknowns = sum(part.constants().numel() for part in parts)
    most = min(_STARTS, max(_FEWEST_STARTS, _MOST_UNKNOWNS_IN_ALL // unknowns))
    ranked: list[tuple[tuple[float, ...], Solution]] = []
    tried, causes = 0, []
    for constants in islice(zip(*(_starts(part, rng) for part in parts), strict=False), most):
        tried += 1
        try:
            found = projection(work, list(constants))
            if any(map(_has_free_scale, parts)):
                found = projection(work, [_of_unit_size(part) for part in parts])
            if any(exact_models(model, [found])) and all(map(_has_its_signs, parts)):
                ranked.append((_standing(work), found))
        except (AlgebraError, torch.linalg.LinAlgError) as error:
            causes.append(getattr(error, "message", "its constants are singular"))
        # The first start of matrices is what `find_representation` chose, which is as good as any.
        has_enough = tried == 1 or len(ranked) >= _ENOUGH_SOLUTIONS
        if has_enough and any(standing[:3] == (1, 1, 1) for standing, _ in ranked):
            break
    if not ranked:
        message = f"none of {tried} starts led to a solution of the laws"
        message += f": {causes[0]}" if len(causes) == tried else ""
        return PolishResult(False, message).to_json(), tried
    return adopt(model, max(ranked, key=lambda each: each[0])[1]).to_json(), tried


def _starts(part: LearnedConstants, rng: np.random.Generator) -> Iterator[Tensor]:
    if (own := part.starts(rng)) is not None:
        yield from own
        return
    current = part.constants().clone()
    if not isinstance(part, Pinnable):
        size = float(current.square().mean().sqrt()) or 1.0
        while True:
            noise = torch.from_numpy(rng.normal(size=current.shape))
            yield size * rng.choice([1, 2, 4]) * noise
    theory, (_, blocks, size, _) = part.solved_theory, current.shape
    if theory is part.theory:
        with suppress(AlgebraError):
            found = find_representation(theory, size, int(rng.integers(2**31)), _BUDGET).matrices
            yield torch.tensor(found)[:, None].repeat(1, blocks, 1, 1)
    yield current
    starts = random_starts(theory, size, part.orthogonal, rng)
    while True:
        yield torch.from_numpy(np.stack([next(starts)[0] for _ in range(blocks)], 1))


def _has_its_signs(part: LearnedConstants) -> bool:
    """Whether the determinants are as the user asked."""
    if not isinstance(part, LearnedMatrices) or part.may_choose_signs or part.signs is None:
        return True
    return torch.linalg.det(part.constants()).sign().equal(part.signs)


def _has_free_scale(part: LearnedConstants) -> bool:
    is_learned = isinstance(part, Local) and isinstance(part.entries, LearnedEntries)
    return is_learned and part.theory.kind == "group"


def _of_unit_size(part: LearnedConstants) -> Tensor:
    """The constants, with a learned R scaled to a determinant of size 1 so that words stay tame."""
    if not (isinstance(part, Local) and _has_free_scale(part)):
        return part.constants()
    sizes = torch.linalg.det(part.entries()[0]).abs() ** (1 / part.entries.size)
    return (part.constants().view(len(sizes), -1) / sizes[:, None]).flatten()


def _standing(model: Model) -> tuple[float, ...]:
    """From worse to better: by collapse, by condition, by knots and by the words told apart."""
    collapse = collapse_of(model)
    soundness = 1 if collapse is None else 0 if "trivial" in collapse else 0.5
    if isinstance(model.algebra, LearnedConstants) and (merit := model.algebra.merit()):
        return soundness, 1, *merit
    if not model.algebra.reads_words:
        return soundness, 1, 1
    theory, algebra = model.theory, model.algebra
    letters = [letter for letter in theory.alphabet if abs(letter) <= 6]
    words = (word for length in range(1, 9) for word in product(letters, repeat=length))
    values = algebra.fingerprint(pad_words(list(islice(words, _WORDS)))).flatten(1)
    sizes = values.norm(dim=1, keepdim=True)
    directions = values / sizes.clamp(min=1e-300)
    classes = (~((directions @ directions.T).abs() > _ALIKE).tril(-1).any(1)).sum()
    if not (isinstance(algebra, Local) and algebra.entries.invertible):
        return soundness, 1, 1, int(classes)
    # A descent can also lower its errors by running off towards singular matrices.
    is_tame = bool(torch.linalg.cond(algebra.entries()).max() < _WORST_CONDITION)
    return soundness, is_tame, _knot_merit(algebra), int(classes)


def _knot_merit(algebra: Local) -> float:
    """1 for an R whose Markov trace tells the trefoil from the unknot, and a half for any trace."""
    try:
        unknot, trefoil = algebra.markov_trace(_UNKNOT_AND_TREFOIL)
    except AlgebraError:
        return 0
    return 1 if ((trefoil - unknot).abs() > 0.1).all() else 0.5
