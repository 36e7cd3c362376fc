"""`discover_symmetry`: from a function to its group."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.discovery.symmetries.continuous import approximate_algebra, exact_algebra
from algebra_dsl.discovery.symmetries.discrete import DiscreteSearch
from algebra_dsl.discovery.symmetries.function import Function, whitening_of
from algebra_dsl.discovery.symmetries.held_out import HeldOutInputs
from algebra_dsl.discovery.symmetries.result import ContinuousPart, DiscoveredSymmetry, DiscretePart
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import in_eval_mode, seeded


def discover_symmetry(
    function: Callable[[Tensor], Tensor],
    inputs: Any,
    vectors: int | None = None,
    *,
    tolerance: float = 0.15,
    name: str = "Discovered",
    seed: int = 0,
) -> DiscoveredSymmetry:
    """Conjecture the linear maps of its inputs that leave a differentiable function unchanged.

    Args:
        function: a module or a torch function, from a batch of inputs to `[batch, ...]`.
        inputs: `[examples, columns]` or `[examples, vectors, d]`. Half of them suggest the
            symmetries, and `check` must confirm them on the others.
        vectors: how many vectors a row holds, one after another. They all move by the same
            matrix. By default 1, or the middle axis of the inputs.
        tolerance: if there is no exact symmetry, how much a move may change the function, as a
            root mean square over its standard deviation. A discrete symmetry may change it by a
            third as much. With 0, only exact symmetries are reported.
        name: the theory's.
        seed: fixes the split of the inputs.

    >>> def interval(x):
    ...     return x[:, 0] ** 2 - x[:, 1:].square().sum(1)
    >>> found = discover_symmetry(interval, torch.randn(500, 4))
    >>> found.matrices.shape, len(found.discrete), found.theory.kind
    (torch.Size([6, 4, 4]), 2, 'lie')
    """
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.05, not {tolerance!r}")
    with torch.no_grad(), seeded(seed), in_eval_mode([function]):
        wrapped = Function(function, inputs, vectors)
        wrapped.balance()
        seen, unseen = np.array_split(_usable_examples(wrapped), 2)
        parts = _search(wrapped, seen, HeldOutInputs(wrapped, unseen), tolerance)
    return DiscoveredSymmetry(wrapped, *parts, len(unseen), name)


def _search(
    function: Function, seen: np.ndarray, held_out: HeldOutInputs, tolerance: float
) -> tuple[ContinuousPart, DiscretePart]:
    """Approximate symmetries are not mixed with exact ones, beside which they would be false."""
    search, exact = (
        DiscreteSearch(function, seen, held_out),
        exact_algebra(function, seen, held_out),
    )
    discrete = search.find(exact, None)
    if exact.suggested or not tolerance or _has_rotation(discrete):
        return exact, discrete
    # A network may have exact signs and swaps by design, and have learned a continuous symmetry.
    learned = approximate_algebra(function, seen, held_out, tolerance)
    if len(learned.basis) or not discrete.matrices:
        discrete = search.find(learned, tolerance / 3)
    return learned, discrete


def _has_rotation(discrete: DiscretePart) -> bool:
    """Whether some element has an order above 2."""
    matrices = [each.values for each in discrete.matrices]
    elements = [*matrices, *(a @ b for a, b in combinations(matrices, 2))]
    return any(not np.allclose(each @ each, np.eye(len(each)), atol=1e-3) for each in elements)


def _usable_examples(function: Function) -> np.ndarray:
    """Refuses inputs on which any matrix, or many, would pass for a symmetry."""
    examples, gradients = function.where_defined(function.examples)
    if 2 * len(examples) <= len(function.examples):
        raise AlgebraError("the function or its gradient is NaN or infinite on most of the inputs")
    size, needed = function.size, 4 * function.size**2
    if len(np.unique(examples, axis=0)) < needed:
        cause = f"vectors of {size} coordinates need {needed} different examples"
    elif whitening_of(examples[: len(examples) // 2])[1] <= function.rounding:
        cause = f"the vectors lie in a subspace of their {size} dimensions, up to rounding"
    elif gradients.any((1, 2, 3)).sum() < needed:
        cause = "the function is constant around nearly all of them"
    else:
        return examples
    hint = "Give more varied inputs, and leave out any column that the others determine."
    raise AlgebraError(f"the inputs span too little to tell: {cause}", hint=hint)
