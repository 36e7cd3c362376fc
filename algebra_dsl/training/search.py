"""The search for a small model of words: train a population, and polish its best copies."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from algebra_dsl.algebras.words.matrices import LearnedMatrices
from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import pad_words
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.symbolic.knowledge import engine_for
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.training.loop import History
from algebra_dsl.training.machine_start import machine_starts
from algebra_dsl.training.polish.polishing import adopt, exact_models
from algebra_dsl.training.polish.refit import Refit, Solution
from algebra_dsl.training.population import BATCH, Population
from algebra_dsl.training.readout_layers import linear_layers
from algebra_dsl.training.resizing import shrunk, take_over
from algebra_dsl.training.skill import Yardstick

_ROUNDS = ((500, 12, 6e9), (700, 24, 12e9), (1_000, 30, 20e9), (1_500, 30, 28e9))
"""Steps, copies, and the most multiplications. One core does about 6e9 in a second."""
_FEWEST_COPIES = 3
_SMALL_DIM = 8
_COST_OF_FALSE_RETURNS = 100
"""In the units of a solution's criterion."""
_MOST_TRIED, _MOST_POLISHED = 4, 2


class Round(NamedTuple):
    steps: int
    copies: int
    dim: int | None = None
    """The size of the matrices, if it is less than the model's."""


def rounds_for(model: Model, words: Tensor, per_prefix: bool) -> list[Round]:
    """Ever larger rounds; none unless the model is `matrices`, small enough, with a readout."""
    small = shrunk(model, _SMALL_DIM)
    first = [] if small is None else _affordable_rounds(small, words, per_prefix)[:1]
    first = [each._replace(dim=_SMALL_DIM) for each in first]
    return first + _affordable_rounds(model, words, per_prefix)[len(first) :]


def _affordable_rounds(model: Model, words: Tensor, per_prefix: bool) -> list[Round]:
    algebra, layers = model.algebra, linear_layers(model.readout)
    if not (isinstance(algebra, LearnedMatrices) and layers and algebra.signs is None):
        return []
    letters = float((words != 0).sum()) / len(words)
    # Large products take a quarter of the time of small ones.
    readout = sum(layer.weight.numel() / 4 + 5 * layer.out_features for layer in layers)
    readout += 15 * model.out_size
    step = (
        3
        * BATCH
        * (letters * algebra.letter_cost + readout * (words.shape[1] if per_prefix else 1))
    )
    rounds = [
        Round(steps, min(copies, int(most / steps / step))) for steps, copies, most in _ROUNDS
    ]
    return [each for each in rounds if each.copies >= _FEWEST_COPIES]


def search(yardstick: Yardstick, size: Round) -> tuple[dict[str, Any], History] | None:
    """Leave the best exact copy in the problem's model, and give its polish and its history."""
    whole = yardstick.problem.model
    assert isinstance(whole, Model)
    model = (size.dim and shrunk(whole, size.dim)) or whole
    problem = yardstick.problem.with_model(model)
    words, targets = _with_short_spellings(yardstick, model.theory)
    with cpu_by_default(), torch.autocast("cpu", enabled=False):
        scratch = copy.deepcopy(model).cpu().float()
        population = Population(scratch, words, targets, size.copies)
        with torch.enable_grad():
            histories = population.train_for(size.steps)
        refit, found = Refit(problem), list[tuple[Solution, History]]()

        def consider(solutions: list[Solution], place: int) -> bool:
            """Whether the best exact one leaves nothing to be gained."""
            for solution, trial in islice(exact_models(model, solutions), 1):
                skill = yardstick.measure(trial)
                penalty = skill.false_returns * _COST_OF_FALSE_RETURNS
                ranked = replace(solution, criterion=solution.criterion + penalty)
                found.append((ranked, histories[place]))
                return skill.is_close
            return False

        starts = machine_starts(scratch, *(each.cpu() for each in yardstick.training))
        is_done = any(consider([refit.as_given(x.state_dict(), n)], 0) for x, n in starts)
        most = len(found) + _MOST_POLISHED
        # Where several starts have led to one exact solution, the copies seldom find a better.
        is_agreed = len({round(each.criterion) for each, _ in found}) < len(found)
        for place in population.ranking()[: 1 if is_agreed else _MOST_TRIED]:
            if is_done or len(found) == most:
                break
            copied = copy.deepcopy(scratch).double()
            is_done = consider(_polished(population, place, copied, refit), place)
    if not found:
        return None
    solution, history = min(found, key=lambda each: each[0].criterion)
    polished = adopt(model, solution).to_json()
    if model is not whole:
        take_over(whole, model)
    return polished, history


def _polished(population: Population, place: int, scratch: Model, refit: Refit) -> list[Solution]:
    with suppress(AlgebraError, torch.linalg.LinAlgError):  # They are singular, or overflow.
        population.write(place, scratch)
        return refit.solutions(scratch.state_dict())
    return []


def _with_short_spellings(yardstick: Yardstick, theory: Theory) -> tuple[Tensor, Tensor]:
    """The examples, and again with each word in the shortest equal spelling that is known."""
    words, targets = (each.cpu() for each in yardstick.training)
    if yardstick.elements is None:
        return words, targets
    engine, shortest = engine_for(theory), dict[int, Letters]()
    has_normal_forms = engine.word_method() is not None
    for element, row in zip(yardstick.elements.tolist(), words.tolist(), strict=True):
        word = tuple(filter(None, row))
        if element not in shortest:
            form = engine.normal_form(word) if has_normal_forms else None
            shortest[element] = word if form is None else form
        shortest[element] = min(shortest[element], word, key=len)
    spellings = [shortest[element] for element in yardstick.elements.tolist()]
    short = pad_words([*spellings, [0] * words.shape[1]])[:-1]
    return torch.cat([short, words]), torch.cat([targets, targets])
