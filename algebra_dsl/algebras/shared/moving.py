"""`act` and `states`: what users may give to them, whichever algebra then moves the vectors."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.dispatch import is_eager
from algebra_dsl.nn.modes import like, untraced
from algebra_dsl.syntax import read_words
from algebra_dsl.theory import Theory

_OUTSIDE_EVERY_TABLE = 2**40
_KINDS = "Whole numbers are letters, and a row of floats is one element."


class ActingAlgebra(Algebra[Tensor]):
    """An algebra whose elements move vectors. They are words, or rows of floats."""

    is_complex = False
    """Whether the matrices are complex. Features, and the model's own dtype, are always real."""

    @property
    @abstractmethod
    def vector_size(self) -> int: ...

    @property
    def row_size(self) -> int | None:
        """How many floats stand for one element; None if there is nothing between the letters."""
        return len(self.theory.generators)

    @property
    def word_theory(self) -> Theory:
        """The one in which words are written."""
        return self.theory

    @abstractmethod
    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        """`act`, on tensors that are known to fit, with vectors in float32 at least."""

    @abstractmethod
    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        """`states` likewise, from a start `[batch, vector_size]`."""

    def act(self, elements: Any, vectors: Any) -> Tensor:
        given, size = self._read_vectors(vectors), self.vector_size
        elements = self._read_elements(elements, "the elements of `act`", "[..., length]", "[...")
        if given.ndim == 0 or given.shape[-1] != size:
            raise AlgebraError(f"`act` moves vectors [..., {size}], not {list(given.shape)}")
        pairs = zip(elements.shape[-2::-1], given.shape[-2::-1], strict=False)
        if any(left != right and left != 1 and right != 1 for left, right in pairs):
            counts = [" x ".join(map(str, each.shape[:-1])) for each in (elements, given)]
            raise AlgebraError(
                f"there are {counts[0]} {'rows' if elements.is_floating_point() else 'words'} "
                f"for {counts[1]} {'latents' if self.acts_on_latents else 'vectors'}: "
                f"the elements are {list(elements.shape)}, and the vectors {list(given.shape)}",
                hint=f"All axes but the last are broadcast, as [tokens, n] is with "
                f"[batch, heads, tokens, {size}]. {_KINDS}",
            )
        return self.move(elements, self._widened(given)).to(self._result_dtype(given.dtype))

    def states(self, steps: Any, start: Any) -> Tensor:
        given, size = self._read_vectors(start), self.vector_size
        steps = self._read_elements(steps, "the steps", "[batch, length]", "[batch, length", 2)
        batches = (steps.shape[0], given.shape[0] if given.ndim == 2 else 1)
        fits = batches[0] == batches[1] or batches[0] == 1 or batches[1] == 1
        if given.ndim not in (1, 2) or given.shape[-1] != size or not fits:
            raise AlgebraError(
                f"the start is [{size}] or [batch, {size}], and for the steps "
                f"{list(steps.shape)} it cannot be {list(given.shape)}",
                hint="To carry on from earlier states, give `states[:, -1]`.",
            )
        batch = batches[1] if batches[0] == 1 else batches[0]
        steps, wide = steps.expand(batch, *steps.shape[1:]), self._widened(given).expand(batch, -1)
        # A state that is carried on must not be rounded to what autocast made of the start.
        dtype = torch.promote_types(given.dtype, self.anchor.dtype)
        return self.follow(steps, wide).to(self._result_dtype(dtype))

    def require_letters(self, words: Tensor) -> Tensor:
        if words.numel() == 0:
            return words
        most = len(self.theory.generators)
        least = -most if self.word_theory.kind == "group" else 0
        if not is_eager(words):
            # A tracer cannot branch on values, so a wrong letter is made to fail its look-up.
            return torch.where((words < least) | (words > most), _OUTSIDE_EVERY_TABLE, words)
        smallest, largest = map(int, torch.aminmax(words))
        if smallest < least or largest > most:
            raise AlgebraError(
                f"{largest if largest > most else smallest} is not a letter of {self.theory.name}",
                hint=f"Its letters run from {least} to {most}, and 0 pads.",
            )
        return words

    def _read_elements(
        self, given: Any, role: str, letters: str, rows: str, axes: int | None = None
    ) -> Tensor:
        """`letters` and `rows` begin the layouts to show. Letters must have so many `axes`."""
        values = given if isinstance(given, Tensor) else untraced(self._read_listed)(given)
        is_rows, size = values.is_floating_point(), self.row_size
        fits = values.ndim == axes + is_rows if axes else values.ndim > 0
        if is_rows:
            fits = fits and values.shape[-1] == size
        else:
            fits = fits and values.dtype != torch.bool and not values.is_complex()
            fits = fits and bool(self.theory.generators)
        if not fits:
            layouts = [f"letters {letters}"] if self.theory.generators else []
            layouts += [f"floats {rows}, {size}]"] if size else []
            raise AlgebraError(
                f"{role} are {' or '.join(layouts)}, not {values.dtype} {list(values.shape)}",
                hint=_KINDS if size else "This algebra has no elements between its letters.",
            )
        if is_rows:  # Positions keep their own digits, however few the model has.
            is_placed = values.device == self.anchor.device
            return values if is_placed else like(values, self._widened(self.anchor).real)
        try:
            return self.require_letters(values.to(self.anchor.device, torch.int64))
        except AlgebraError as error:
            hint = f"{error.hint} Give positions and other amounts as floats {rows}, {size}]."
            raise AlgebraError(error.message, hint=hint if size else error.hint) from None

    def _read_listed(self, given: Any) -> Tensor:
        try:
            array = np.array(given)
        except (TypeError, ValueError, RuntimeError):  # Words may differ in length.
            array = np.array(None)
        if array.dtype.kind in "biufc" and (array.size or isinstance(given, np.ndarray)):
            return torch.from_numpy(array)
        words = [given] if isinstance(given, str) else given
        return torch.from_numpy(read_words(words, self.word_theory))

    def _read_vectors(self, given: Any) -> Tensor:
        if not isinstance(given, Tensor):
            is_complex = isinstance(given, np.ndarray) and given.dtype.kind == "c"
            given = torch.from_numpy(given) if is_complex else self.floats(given)
        if given.is_complex() and not self.is_complex:
            raise AlgebraError("this model's matrices are real, and these vectors are complex")
        is_inexact = given.is_floating_point() or given.is_complex()
        if given.device == self.anchor.device and is_inexact:
            return given
        return given.to(self.anchor.device) if given.is_complex() else self.floats(given)

    def _widened(self, vectors: Tensor) -> Tensor:
        least = torch.complex64 if self.is_complex else torch.float32
        dtype = torch.promote_types(vectors.dtype, self.anchor.dtype)
        return vectors.to(torch.promote_types(dtype, least))

    def _result_dtype(self, dtype: torch.dtype) -> torch.dtype:
        return torch.promote_types(dtype, torch.complex64) if self.is_complex else dtype
