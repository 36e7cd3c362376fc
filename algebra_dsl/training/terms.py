"""`fit` for terms: teach the latent operations to follow operations on the source."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.theory.random_terms import random_term, read_sizes
from algebra_dsl.training.loop import Objective, derive_seed, run_epochs
from algebra_dsl.training.outcome import FitResult, read_seed, split_indices
from algebra_dsl.training.source import Pool, Source, in_eval_mode, random_rows

Loss = Callable[[Tensor, Tensor], Tensor]

_VALIDATION_TERMS = 32
_MOST_DRAWS = 32
_SETTINGS_FOR_WORDS_ONLY = ("separation", "restarts", "goal", "polish")


def fit_terms(
    model: Model,
    elements: Any,
    *,
    operations: Mapping[str, Any] | None = None,
    encoder: Any = None,
    decoder: Any = None,
    loss: Loss | None = None,
    sizes: int | tuple[int, int] | None = None,
    seed: int | None = None,
    progress: bool = True,
    **keywords: Any,
) -> FitResult:
    """Each step draws a term, evaluates it on encoded `elements`, decodes the result, and takes
    `loss(decoded, truth)`, where the truth is the same term under the source's `operations`.

    The default loss is the squared error. Without a decoder, the result is compared with the
    encoded truth. `sizes` is the range of the number of variables or, where words act on
    latents, of their length.
    """
    algebra = _latent_algebra(model)
    held_out = keywords.pop("validation") if _holds_elements(keywords.get("validation")) else None
    settings, seed = model.settings.override(**keywords), read_seed(model, seed)
    for name in _SETTINGS_FOR_WORDS_ONLY:
        if getattr(settings, name):
            raise AlgebraError(f"`{name}` does not apply to training on terms", hint="Remove it.")
    source = Source(algebra, operations, encoder, decoder)
    usual = (1, 4) if algebra.acts_on_latents else (2, 10)
    lengths = read_sizes(usual if sizes is None else sizes)
    with in_eval_mode(source.modules):
        pools = source.pools(elements, "elements")
        if held_out is None:
            pools, validation = _split(pools, settings.validation, seed)
        else:
            validation = source.pools(held_out, "validation elements")
        objective = _TermObjective(model, source, pools, loss or _squared_error, lengths)

        def evaluate() -> dict[str, float]:
            if not validation:
                return {}
            return {"validation_loss": objective.score(validation, settings.batch, seed)}

        count = max(map(len, pools.values()))
        history = run_epochs(
            objective,
            count,
            settings.for_examples(count),
            seed=seed,
            evaluate=evaluate,
            progress=progress,
        )
        metrics = {"loss": objective.score(pools, settings.batch, seed), **evaluate()}
    model.record.metrics, model.record.history = metrics, history
    return FitResult(metrics, history)


class _TermObjective(Objective):
    def __init__(
        self, model: Model, source: Source, pools: Mapping[str, Pool], loss: Loss, sizes: range
    ) -> None:
        super().__init__()
        self.model, self.source, self.pools, self.sizes = model, source, pools, sizes
        # In a tuple, so that a loss that is a module is not trained with the model.
        self._loss = (loss,)

    def forward(self, indices: Tensor, step: int) -> Tensor:
        random = Random(int(torch.randint(2**62, ())))
        result, sort, truth = self._draw(self.pools, indices, random)
        # The gradient is taken by hand up to the result, so that it never reaches the decoder's
        # weights, even those that hide in a closure.
        cut = result.detach().requires_grad_()
        error = self._error(cut, sort, truth)
        (gradient,) = torch.autograd.grad(error, cut)
        fitting = error.detach() + ((result - result.detach()) * gradient).sum()
        latents = {name: pool.take(indices).latents for name, pool in self.pools.items()}
        return fitting + self.model.law_loss(latents, step=step)

    @torch.no_grad()
    def score(self, pools: Mapping[str, Pool], batch: int, seed: int) -> float:
        """The mean loss of the same terms and elements at every call."""
        random, errors = Random(derive_seed(seed, 1)), []
        for _ in range(_VALIDATION_TERMS):
            indices = random_rows(batch, random)
            errors.append(float(self._error(*self._draw(pools, indices, random))))
        return statistics.fmean(errors)

    def _draw(
        self, pools: Mapping[str, Pool], indices: Tensor, random: Random
    ) -> tuple[Tensor, str, Tensor]:
        """A random term's latent value, its sort, and its value in the source."""
        theory, algebra, size = self.model.theory, self.model.algebra, random.choice(self.sizes)
        if algebra.acts_on_latents:
            ((sort, pool),) = pools.items()
            word = random.choices(range(1, len(theory.generators) + 1), k=size)
            rows = pool.take(indices)
            return algebra.act([word], rows.latents), sort, self.source.act(word, rows.elements)
        for _ in range(_MOST_DRAWS):
            drawn = random_term(theory, size, random)
            taken = {
                name: pools[sort.name].take(random_rows(len(indices), random) if place else indices)
                for place, (name, sort) in enumerate(drawn.variables.items())
            }
            truth = self.source.value(drawn.term, {x: row.elements for x, row in taken.items()})
            # No latent decodes to an infinity, such as the zero of max-plus.
            if not truth.isinf().any():
                break
        result = algebra.evaluate(drawn.term, {name: row.latents for name, row in taken.items()})
        return result, drawn.sort.name, truth

    def _error(self, result: Tensor, sort: str, truth: Tensor) -> Tensor:
        return self._loss[0](*self.source.comparable(result, sort, truth)).mean()


def _latent_algebra(model: Model) -> Algebra[Any]:
    algebra = model.algebra
    if algebra.widths is None:
        raise AlgebraError(
            f"{model.name} has no latent space to train on terms",
            hint="Use `transport(...)` or `networks(...)` as its algebra.",
        )
    if not any(weights.requires_grad for weights in algebra.parameters()):
        raise AlgebraError(
            f"the algebra of {model.name} has no weights to learn",
            hint="Wrap it in `transport(..., flow=coupling())`.",
        )
    if not any(operation.arity for operation in model.theory.operations):
        raise AlgebraError(f"{model.theory.name} has no operation with arguments to learn")
    return algebra


def _squared_error(decoded: Tensor, truth: Tensor) -> Tensor:
    if decoded.shape != truth.shape:
        raise AlgebraError(
            f"the decoder gives {list(decoded.shape)}, and the operations {list(truth.shape)}",
            hint="Make them agree, or give a `loss` that takes both. "
            "A constant is one element, without a batch axis.",
        )
    return (decoded - truth).square()


def _holds_elements(validation: Any) -> bool:
    return isinstance(validation, Mapping | list) or getattr(validation, "ndim", 0) > 0


def _split(
    pools: Mapping[str, Pool], share: float, seed: int
) -> tuple[dict[str, Pool], dict[str, Pool]]:
    """Nothing is held out unless every sort can spare an element."""
    splits = {sort: split_indices(len(pool), share, seed) for sort, pool in pools.items()}
    if not all(len(held_out) for _, held_out in splits.values()):
        return dict(pools), {}
    training, validation = (
        {sort: pools[sort].take(split[part]) for sort, split in splits.items()} for part in (0, 1)
    )
    return training, validation
