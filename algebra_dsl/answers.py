"""What a symbolic question can come back with."""

from __future__ import annotations

from enum import StrEnum
from typing import Final, Literal

INFINITE: Final = "infinite"
UNKNOWN: Final = "unknown"

Size = int | Literal["infinite"]
Order = int | Literal["infinite", "unknown"]


class Answer(StrEnum):
    """Yes and no are proved. Unknown means that the budget ran out first."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, proved: bool) -> Answer:
        return cls.YES if proved else cls.NO

    def __bool__(self) -> bool:
        """Only a proved yes is true, so `if engine.equal(u, v)` never acts on a guess."""
        return self is Answer.YES
