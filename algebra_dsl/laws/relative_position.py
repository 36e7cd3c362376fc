"""The ledger's line for orthogonal matrices: attention sees only relative position."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from algebra_dsl.laws.interpretation import Property, Verdict
from algebra_dsl.theory import Theory

RELATIVE_POSITION = "relative_position"

_CASES, _MOST_CASES, _LONGEST = 32, 512, 6
_VERDICT = Verdict(
    True,
    "the matrices are orthogonal, so attention between positions u and v depends only on u^-1 v",
)


def relative_position(
    theory: Theory,
    act: Callable[[Tensor, Tensor], Tensor],
    dim: int,
    placed: Callable[[Tensor], Tensor],
) -> Property:
    """Moving a query and a key on by the same word leaves their score as it was."""

    @torch.no_grad()
    def measure(rng: torch.Generator) -> float:
        # Every letter is the shift of some case. Of a large vocabulary, each seed takes a sample.
        letters = torch.tensor((0, *theory.alphabet), device="cpu")
        shifts = letters.repeat(-(-_CASES // len(letters)))[:, None]
        rows = torch.randperm(len(shifts), generator=rng, device="cpu")[:_MOST_CASES]
        return error(shifts[rows], rng)

    def error(shifts: Tensor, rng: torch.Generator) -> float:
        shape = (2, len(shifts))
        draws = torch.randint(len(shifts), (*shape, _LONGEST), generator=rng, device="cpu")
        positions = shifts[:, 0][draws]
        vectors = torch.randn(*shape, dim, generator=rng, device="cpu")
        vectors = placed(vectors / vectors.norm(dim=-1, keepdim=True))
        shifted = torch.cat([shifts.expand(2, -1, -1), positions], -1)
        before, after = (torch.linalg.vecdot(*act(each, vectors)) for each in (positions, shifted))
        return float((before - after).abs().max().nan_to_num(torch.inf))

    return Property(RELATIVE_POSITION, _VERDICT, measure)
