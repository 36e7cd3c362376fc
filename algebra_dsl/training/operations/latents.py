"""Sets of latents: their distinct rows, and how often the nearest one is the true one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

MOST_LATENTS = 10_000
_TIE = 1e-4


def distinct_latents(parts: Iterable[tuple[str, Tensor]], most: int) -> dict[str, Tensor]:
    """By sort, the different rows among `parts`, and no more than `most` of them."""
    by_sort = defaultdict(list)
    for sort, rows in parts:
        by_sort[sort].append(rows)
    return {sort: _distinct(each, most) for sort, each in by_sort.items()}


def _distinct(parts: Sequence[Tensor], most: int) -> Tensor:
    """Rows are told apart by a random projection, since sorting whole rows is slow."""
    rng = torch.Generator().manual_seed(0)
    direction = torch.randn(parts[0][0].numel(), generator=rng, dtype=torch.float64, device="cpu")
    chunks = [chunk for part in parts for chunk in part.split(4096)]
    kept: dict[float, Tensor] = {}
    for place in torch.randperm(len(chunks), generator=rng, device="cpu").tolist():
        chunk = chunks[place]
        for row, key in enumerate(
            (chunk.cpu().double().reshape(len(chunk), -1) * direction).sum(1).tolist()
        ):
            if key not in kept and len(kept) < most:
                kept[key] = chunk[row]
    return torch.stack(list(kept.values()))


def retrieval(results: Tensor, truths: Tensor, known: Tensor) -> float:
    """The share of the results to which no known latent is nearer than the true one."""
    results, truths, known = (x.reshape(len(x), -1) for x in (results, truths, known))
    # Centred, since `cdist` loses the digits that the rows have in common.
    centre = known.mean(0)
    distances = torch.cdist((results - centre).float(), (known - centre).float())
    nearest = (results - known[distances.argmin(1)]).norm(dim=1)
    slack = _TIE * (truths - centre).norm(dim=1)
    return float(((results - truths).norm(dim=1) <= nearest + slack).float().mean())
