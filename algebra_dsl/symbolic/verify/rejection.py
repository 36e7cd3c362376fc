"""What happens to a result that fails its check."""

from __future__ import annotations

import warnings

from algebra_dsl.budget import OutOfBudget


class Rejected(OutOfBudget):
    """Ends the strategy that was at fault. Another may still answer; else it is `unknown`."""


def require(holds: object, fault: str) -> None:
    if not holds:
        message = f"algebra_dsl discarded a result of its own, because {fault}. This is a bug"
        warnings.warn(f"{message}: please report it, with the theory.", RuntimeWarning, 2)
        raise Rejected(fault)
