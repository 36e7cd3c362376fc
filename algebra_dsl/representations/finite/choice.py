"""The smallest sum of irreducibles whose kernels share only the identity."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from algebra_dsl.representations.evaluation import Integers

Classes = NDArray[np.bool_]

_MOST_WORK = 2_000_000_000
_WORK_PER_STEP = 100_000


def smallest_faithful(
    sizes: Integers, kernels: Classes, class_sizes: Integers
) -> tuple[list[int], bool]:
    """The chosen rows of `kernels`, and whether no smaller choice exists. Earlier rows win ties.

    Branch and bound: some piece must move each class that is still in the common kernel.
    """
    best: list[int] = []
    best_size, work = np.inf, 0
    cheapest_way: dict[bytes, int] = {}
    weighted = (kernels * class_sizes).astype(np.float32)
    cheapest_mover = np.where(kernels, np.inf, sizes[:, None]).min(axis=0)
    cheapest_mover[0] = 0

    def extend(chosen: list[int], size: int, kernel: Classes) -> None:
        nonlocal best, best_size, work
        if kernel.sum() == 1:
            best, best_size = chosen, size
            return
        work += kernels.size + _WORK_PER_STEP
        order = class_sizes @ kernel
        gains = np.log(order / (weighted @ kernel.astype(np.float32)).astype(float)) / sizes
        hardest = int(np.argmax(cheapest_mover * kernel))
        # No piece shrinks a smaller kernel by a larger factor than it shrinks this one.
        bound = size + max(np.log(order) / gains.max(), cheapest_mover[hardest])
        movers = np.flatnonzero(~kernels[:, hardest])
        for piece in movers[np.argsort(-gains[movers].round(9), kind="stable")].tolist():
            if bound > best_size - 1 + 1e-6 or (best and work > _MOST_WORK):
                return
            smaller, total = kernel & kernels[piece], size + int(sizes[piece])
            if total < min(best_size, cheapest_way.get(smaller.tobytes(), np.inf)):
                cheapest_way[smaller.tobytes()] = total
                extend([*chosen, piece], total, smaller)

    extend([], 0, np.ones(len(class_sizes), dtype=bool))
    return best, work <= _MOST_WORK
