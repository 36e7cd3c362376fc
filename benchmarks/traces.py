"""The Markov trace of the Jones R-matrix, forward + backward, against dense matrices."""

from __future__ import annotations

import torch
from torch import Tensor

import algebra_dsl as ad
from benchmarks.timing import best_times

JONES = "[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]]"
# With a second scalar, a word's trace is no polynomial in one variable.
TWISTED = "[[q, 0, 0, 0], [0, 0, p*q^2, 0], [0, q^2/p, q - q^3, 0], [0, 0, 0, q]], p=learned(real)"
CHANNELS, BATCH, DENSE_BATCH, LENGTH = 8, 128, 4, 20


def traced(crossing: str, strands: int) -> ad.Model:
    algebra = f"local(R={crossing}, q=learned(complex, channels={CHANNELS}))"
    text = f"model M of Braid({strands}) {{ algebra {algebra} invariant markov }}"
    return ad.parse(text).compile()


def random_words(count: int, strands: int) -> Tensor:
    signs = 2 * torch.randint(2, (count, LENGTH)) - 1
    return signs * torch.randint(1, strands, (count, LENGTH))


def dense_trace(q: Tensor, words: Tensor, strands: int) -> Tensor:
    """Multiplies whole matrices in complex64. Leaving out the weights only spares it work."""
    zero = torch.zeros_like(q)
    entries = [q, *[zero] * 5, q**2, zero, zero, q**2, q - q**3, *[zero] * 4, q]
    crossing = torch.stack(entries, 1).view(-1, 4, 4)
    letters = {
        sign * k: torch.kron(
            torch.kron(torch.eye(2 ** (k - 1)), gate.contiguous()),
            torch.eye(2 ** (strands - k - 1)),
        )
        for sign, gate in ((1, crossing), (-1, crossing.inverse()))
        for k in range(1, strands)
    }
    product, *others = (torch.stack([letters[k] for k in column]) for column in words.T.tolist())
    for factor in others:
        product = product @ factor
    return product.diagonal(dim1=-2, dim2=-1).sum(-1)


def compare(strands: int) -> None:
    polynomial, gates = traced(JONES, strands), traced(TWISTED, strands)
    words = random_words(BATCH, strands)
    q = torch.polar(torch.ones(CHANNELS), torch.rand(CHANNELS)).requires_grad_()
    times = best_times(
        {
            "dense": lambda: dense_trace(q, words[:DENSE_BATCH], strands).abs().sum().backward(),
            "gate by gate": lambda: gates(words).sum().backward(),
            "new words": lambda: polynomial(random_words(BATCH, strands)).sum().backward(),
            "known words": lambda: polynomial(words).sum().backward(),
        }
    )
    dense = times.pop("dense") * BATCH / DENSE_BATCH
    cells = (f"{name} {1e3 * time:.1f} ms, {dense / time:,.0f}x" for name, time in times.items())
    print(f"{strands} strands: dense {1e3 * dense:,.0f} ms;", "; ".join(cells))


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"{BATCH} words of {LENGTH} letters at {CHANNELS} points, and the speed over dense")
    for strands in (3, 5, 7):
        compare(strands)


if __name__ == "__main__":
    main()
