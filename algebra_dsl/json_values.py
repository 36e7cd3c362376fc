"""Values as strict JSON holds them."""

from __future__ import annotations

import math
from typing import Any


def strict_json(value: Any) -> Any:
    """`value` with None for NaN and the infinities, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
