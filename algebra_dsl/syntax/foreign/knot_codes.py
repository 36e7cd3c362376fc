"""Recognise the codes of knots that are flat lists of numbers, as a braid word is."""

from __future__ import annotations

from collections.abc import Sequence

NO_BRAID = "A braid word lists its crossings from top to bottom: KnotInfo calls it braid notation."
_FEWEST_CROSSINGS = 3


def knot_code(numbers: Sequence[int]) -> str | None:
    """The name of the code, if `numbers` is one for a diagram without kinks."""
    return "DT" if _is_dowker(numbers) else "Gauss" if _is_gauss(numbers) else None


def _is_dowker(numbers: Sequence[int]) -> bool:
    """The even partner of each odd visit to a crossing, in Dowker and Thistlethwaite's notation."""
    visits = 2 * len(numbers)
    return (
        len(numbers) >= _FEWEST_CROSSINGS
        and sorted(map(abs, numbers)) == list(range(2, visits + 1, 2))
        and all((abs(even) - 2 * k) % visits not in (0, 2) for k, even in enumerate(numbers))
    )


def _is_gauss(numbers: Sequence[int]) -> bool:
    """Each crossing once over and once under, an odd number of steps apart."""
    crossings, places = range(1, len(numbers) // 2 + 1), {k: at for at, k in enumerate(numbers)}
    return (
        len(crossings) >= _FEWEST_CROSSINGS
        and sorted(numbers) == sorted([*crossings, *(-k for k in crossings)])
        and all(abs(places[k] - places[-k]) in range(3, len(numbers) - 2, 2) for k in crossings)
    )
