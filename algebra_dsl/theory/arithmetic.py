"""Sums and powers, for any kind of number or element."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def collected(terms: Iterable[tuple[Key, Any]]) -> dict[Key, Any]:
    """The total of the coefficients of each key, in order of first mention. Zeros are left out."""
    total: dict[Key, Any] = {}
    for key, coefficient in terms:
        total[key] = total[key] + coefficient if key in total else coefficient
    return {key: each for key, each in total.items() if each}


def power_by_squaring(
    base: Value, exponent: int, one: Value, times: Callable[[Value, Value], Value]
) -> Value:
    """For an exponent from 0."""
    result = base if exponent else one
    for bit in f"{exponent:b}"[1:]:
        result = times(result, result)
        result = times(result, base) if bit == "1" else result
    return result
