"""Prime factors. Importing sympy takes longer than most commands, so small ones do without it."""

from __future__ import annotations

from functools import lru_cache

_SMALL = 1_000


@lru_cache(maxsize=1024)
def prime_factors(number: int) -> dict[int, int]:
    """Each prime factor with its multiplicity, ascending."""
    factors: dict[int, int] = {}
    for divisor in range(2, min(number + 1, _SMALL)):
        while number % divisor == 0:
            factors[divisor], number = factors.get(divisor, 0) + 1, number // divisor
    if number < _SMALL**2:
        return factors | ({number: 1} if number > 1 else {})
    from sympy import factorint

    return factors | {int(prime): count for prime, count in sorted(factorint(number).items())}


def prime_powers(number: int) -> list[int]:
    """The coprime prime powers whose product is `number`."""
    return [prime**count for prime, count in prime_factors(number).items()]
