"""Self-consistency: how alike a model finds a term and a rewriting of it by the laws."""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import in_eval_mode
from algebra_dsl.theory.random_terms import random_term, read_sizes
from algebra_dsl.theory.rewriting import Rewriter
from algebra_dsl.training.operations.codec import by_sort, random_rows

_ROWS_PER_TERM = 32


def closeness(first: Tensor, second: Tensor) -> Tensor:
    """For each row, 1 - |a - b| / (|a| + |b|): 1 for equal vectors and 0 for opposite ones."""
    lengths = first.norm(dim=1) + second.norm(dim=1)
    score = (1 - (first - second).norm(dim=1) / lengths).nan_to_num(0)
    return torch.where((first == second).all(1), 1, score)


@torch.no_grad()
def self_consistency(
    model: Model,
    latents: Any,
    *,
    rewrites: int = 4,
    sizes: int | tuple[int, int] = (2, 10),
    terms: int = 20,
    similarity: Callable[[Tensor, Tensor], Tensor] = closeness,
    seed: int = 0,
) -> float:
    """How well random terms agree with their rewritings by the laws: 1 if every law is exact.

    Args:
        model: a compiled model of operations.
        latents: the values to draw the variables from, `[count, dim]`.
        rewrites: how many laws are applied to each term.
        sizes: the least and the most variables of a term. Each size counts alike.
        terms: how many are drawn of each size.
        similarity: scores two batches of latents row by row, by default as
            `1 - |a - b| / (|a| + |b|)`. A row scored NaN is skipped.
        seed: fixes the draws.

    >>> text = "model M of Lattice { algebra vectors(4, meet=min(x, y), join=max(x, y)) }"
    >>> self_consistency(ad.parse(text).compile(), torch.randn(8, 4), terms=1)
    1.0
    """
    algebra, theory = model.algebra, model.theory
    if algebra.widths is None:
        raise AlgebraError(
            f"{model.name} has no operations on latents", hint="For words, use `ad.check`."
        )
    if rewrites < 0 or terms < 1:
        raise AlgebraError("`rewrites` must be 0 or more, and `terms` 1 or more")
    pools = {
        sort: algebra.element(given) for sort, given in by_sort(latents, theory, "latents").items()
    }
    for sort, pool in pools.items():
        if pool.shape[-1] != (width := algebra.widths[sort]):
            raise AlgebraError(
                f"a latent of sort {sort} has {width} coordinates, not {pool.shape[-1]}"
            )
    if not all(map(len, pools.values())):
        raise AlgebraError("there are no latents to draw from")
    # Apart, so that every number of rewrites is tried on the same terms.
    rewriter, drawing, rewriting = Rewriter(theory), Random(seed), Random(seed + 1)

    def scores(size: int) -> Tensor:
        drawn = random_term(theory, size, drawing)
        assignment = {
            name: pools[sort.name][random_rows(_ROWS_PER_TERM, drawing) % len(pools[sort.name])]
            for name, sort in drawn.variables.items()
        }
        pair = (drawn, rewriter.rewrite(drawn, rewrites, rewriting))
        values = [algebra.evaluate(each.term, assignment) for each in pair]
        found = similarity(*torch.broadcast_tensors(*values))
        return torch.as_tensor(found, device="cpu").double().flatten()

    with in_eval_mode([model]):
        means = [
            torch.cat([scores(size) for _ in range(terms)]).nanmean() for size in read_sizes(sizes)
        ]
    return float(torch.stack(means).nanmean())
