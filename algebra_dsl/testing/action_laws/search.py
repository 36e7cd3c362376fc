"""Search for inputs on which a function does not commute with an action."""

from __future__ import annotations

from typing import Any

from algebra_dsl.testing.action_laws.equivariance import check_equivariance
from algebra_dsl.testing.results import Report


def check_action(
    function: Any,
    action: Any,
    *,
    inputs: Any,
    outputs: Any,
    tolerance: float | None,
    pairs: int | None,
    max_length: int | None,
    seed: int,
) -> Report:
    """What `check` does for an action. The numbers among the options are already validated."""
    return check_equivariance(
        function, action, inputs, on_outputs=outputs, tolerance=tolerance, seed=seed
    )
