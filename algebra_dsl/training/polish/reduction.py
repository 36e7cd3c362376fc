"""Find the dimensions that a trained model's matrices do not need.

Those keep whatever they started with: no data holds them, so they may be far from any solution
of the laws, and may grow on long words. Polish makes the generators do nothing there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.training.polish.unknowns import Subspace

_PROBES_FOR_A_DIMENSION = 4
_ALTERNATIONS = 12
_RIDGE = 1e-6


def subspaces(part: Pinnable, blocks: Tensor, outputs: Callable[[], Tensor]) -> Iterator[Subspace]:
    """Ever smaller subspaces, each without the dimension that `outputs` depends on least.

    `blocks` holds one matrix for each generator, `[generators, 1, dim, dim]`.
    """
    effects = _effects(part, blocks, outputs)
    columns = rows = torch.eye(blocks.shape[-1], dtype=blocks.dtype)
    while len(rows) > 1 and effects.isfinite().all() and effects.any():
        left, right = _least_used(columns.T @ effects @ rows.T, part.orthogonal)
        kept, read = (torch.linalg.svd(each[None]).Vh[1:] for each in (right, left))
        columns, rows = columns @ kept.T, torch.linalg.solve(read @ kept.T, read @ rows)
        yield Subspace(columns, rows, float(part.theory.kind != "lie"))


def _effects(part: Pinnable, blocks: Tensor, outputs: Callable[[], Tensor]) -> Tensor:
    """Matrices E: a factor `1 + u v^T` beside a generator changes a random output by `u^T E v`."""
    rng = torch.Generator().manual_seed(0)
    with torch.enable_grad():
        varied = blocks.clone().requires_grad_()
        part.try_out(varied)
        values = outputs()
        probes = range(_PROBES_FOR_A_DIMENSION * blocks.shape[-1])
        weights = (torch.randn(values.shape, generator=rng, dtype=values.dtype) for _ in probes)
        found = [torch.autograd.grad(values, varied, w, retain_graph=True)[0] for w in weights]
    part.try_out(blocks)
    gradients = torch.stack(found)
    return torch.cat([gradients @ blocks.mT, blocks.mT @ gradients]).flatten(0, 2)


def _least_used(effects: Tensor, orthogonal: bool) -> tuple[Tensor, Tensor]:
    """The u and v with `u . v = 1` for which the sum of `(u^T E v)^2` is least.

    That does not depend on the basis. It is zero both for a direction that no word reaches, and
    for one that the outputs cannot see.
    """
    effects = effects / effects.square().sum().sqrt().clamp(min=1e-300)
    identity = torch.eye(effects.shape[-1], dtype=effects.dtype)
    grams = (effects @ effects.mT).sum(0), (effects.mT @ effects).sum(0)
    if orthogonal:
        least = torch.linalg.eigh(sum(grams)).eigenvectors[:, 0]
        return least, least

    def partners(matrices: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The best partner of each row of `vectors`, and the sum of squares of the pair."""
        vectors = torch.nn.functional.normalize(vectors, dim=1)
        images = torch.einsum("eij,sj->sei", matrices, vectors)
        solved = torch.linalg.solve(images.mT @ images + _RIDGE * identity, vectors[..., None])
        return solved[..., 0], 1 / (solved[..., 0] * vectors).sum(1)

    rights = torch.cat([torch.linalg.eigh(gram).eigenvectors.T for gram in grams])
    for _ in range(_ALTERNATIONS):
        lefts, _ = partners(effects, rights)
        rights, costs = partners(effects.mT, lefts)
    return lefts[costs.argmin()], rights[costs.argmin()]
