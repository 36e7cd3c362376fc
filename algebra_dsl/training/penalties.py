"""The `laws` that a caller of `fit` adds, as a penalty on each batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.loss import is_theory, law_loss
from algebra_dsl.nn.trees import tensors_of
from algebra_dsl.training.objectives import Penalty


@dataclass(frozen=True)
class Laws:
    """The arguments of `law_loss` that are the same at every step, and its weight."""

    laws: Any
    weight: float
    outputs: Any
    letters: Iterable[int] | None
    per_position: bool | None

    def __post_init__(self) -> None:
        if not isinstance(self.weight, Real) or not 0 <= self.weight < math.inf:
            raise AlgebraError(f"`law_weight` is a number from 0 up, not {self.weight!r}")
        for name in ("outputs", "letters", "per_position"):
            if self.laws is None and getattr(self, name) is not None:
                raise AlgebraError(f"`{name}` belongs to `laws`, and there are none")

    def suited_to(self, inputs: Any, targets: Any, outputs: Any) -> Laws:
        """A function of words has an output for each position if its targets do."""
        if self.per_position is not None or not is_theory(self.laws):
            return self
        words = tensors_of(inputs).get("")
        parts = [*tensors_of(targets).values(), *tensors_of(outputs).values()]
        aligned = words is not None and all(part.shape[:2] == words.shape[:2] for part in parts)
        # Outputs [batch, n] for words of n letters could be either, and are taken as a whole.
        return replace(self, per_position=aligned and any(part.ndim > 2 for part in parts))

    def penalty(self, function: Callable[..., Any]) -> Penalty | None:
        def weighted_loss(inputs: Any, computed: Any) -> Tensor:
            return self.weight * law_loss(
                function,
                self.laws,
                inputs,
                outputs=self.outputs,
                per_position=bool(self.per_position),
                letters=self.letters,
                computed=computed,
            )

        return None if self.laws is None or not self.weight else weighted_loss
