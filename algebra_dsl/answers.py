"""What a symbolic question can come back with."""

from __future__ import annotations

from enum import StrEnum
from typing import Final, Literal

INFINITE: Final = "infinite"
UNKNOWN: Final = "unknown"

Size = int | Literal["infinite"]
Order = int | Literal["infinite", "unknown"]


class Answer(StrEnum):
    """`YES` and `NO` are proved. `UNKNOWN` means that the budget ran out first.

    Each equals its name in lower case. Only `YES` is true, so `not answer` does not mean no.

    >>> answer = ad.Engine(ad.theory("Braid(3)")).equal("s1 s2", "s2 s1")
    >>> answer is ad.Answer.NO, answer == "no"
    (True, True)
    >>> [bool(each) for each in (ad.Answer.YES, ad.Answer.NO, ad.Answer.UNKNOWN)]
    [True, False, False]
    """

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, proved: bool) -> Answer:
        return cls.YES if proved else cls.NO

    def __bool__(self) -> bool:
        """Only a proved yes is true, so `if engine.equal(u, v)` never acts on a guess."""
        return self is Answer.YES
