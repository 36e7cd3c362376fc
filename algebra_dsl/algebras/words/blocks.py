"""`blocks(a, b, ...)`: algebras of words side by side, as the blocks of one matrix."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import as_call
from algebra_dsl.algebras.base import Features
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.word_algebra import (
    Blocks,
    WordAlgebra,
    block_diagonal,
    require_words,
)
from algebra_dsl.algebras.shared.word_reader import WordReader
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.generators import pinnable_parts
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.theory import Law
from algebra_dsl.theory.models import Call

MAX_PARTS = 64


class SideBySide(WordReader):
    """Each part keeps its own weights, proofs and fast paths. `parts` lists them in order."""

    parts: Any

    def hold(self, parts: Sequence[WordReader]) -> None:
        self.parts = nn.ModuleList(parts)
        self.dim = sum(part.dim for part in parts)
        self.feature_size = sum(part.feature_size for part in parts)
        self.letter_cost = sum(part.letter_cost for part in parts)
        self.is_complex = any(part.is_complex for part in parts)
        self.represents_group = all(part.represents_group for part in parts)

    def markov_trace(self, words: Any) -> Tensor:
        """The Markov traces of all parts, complex `[batch, channels]`."""
        prepared = self.prepare(words)
        return torch.cat([part.markov_trace(prepared) for part in self.parts], 1)

    def represent(self, prepared: Tensor) -> Tensor:
        return block_diagonal([part.represent(prepared)[:, None] for part in self.parts])

    def fingerprint(self, prepared: Tensor) -> Tensor:
        return torch.cat([part.fingerprint(prepared).flatten(1) for part in self.parts], 1)

    def embed(self, prepared: Tensor) -> list[Any]:
        return [part.embed(prepared) for part in self.parts]

    def embed_prefixes(self, prepared: Tensor) -> list[Any]:
        return [part.embed_prefixes(prepared) for part in self.parts]

    @property
    def row_size(self) -> int | None:
        return super().row_size if all(part.row_size for part in self.parts) else None

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        return self._by_parts(vectors, lambda part, own: part.move(elements, own))

    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        return self._by_parts(start, lambda part, own: part.follow(steps, own))

    def _by_parts(self, vectors: Tensor, move: Callable[[WordReader, Tensor], Tensor]) -> Tensor:
        moved = []
        pieces = vectors.split([part.dim for part in self.parts], -1)
        for part, own in zip(self.parts, pieces, strict=True):
            if self.is_complex and not part.is_complex:
                moved.append(torch.complex(move(part, own.real), move(part, own.imag)))
            else:
                moved.append(move(part, own))
        return torch.cat(moved, -1)

    def keeps_lengths(self) -> bool:
        return all(part.keeps_lengths() for part in self.parts)

    def features(self, embedded: Any) -> Tensor:
        pairs = zip(self.parts, embedded, strict=True)
        return torch.cat([part.features(each) for part, each in pairs], -1)

    def invariant(self, call: Call) -> Features:
        return _Joined([part.invariant(call) for part in self.parts])

    def invariant_reason(self, call: Call) -> str:
        """A caveat holds of the whole only if it holds of every part."""
        return min((part.invariant_reason(call) for part in self.parts), key=len)

    def verdict(self, law: Law) -> Verdict:
        verdicts = [part.verdict(law) for part in self.parts]
        for holds in (False, None):
            for place, verdict in enumerate(verdicts, 1):
                if verdict.holds is holds:
                    return Verdict(holds, f"in block {place}, {verdict.reason}")
        return Verdict(True, "; ".join(dict.fromkeys(verdict.reason for verdict in verdicts)))

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        if any(self.is_matrix(value) for value in values.values()):
            return super().sides(law, values)
        return [sides for part in self.parts for sides in part.sides(law, values)]

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        learning = (part.penalty(weights, latents) for part in self.parts if part.learns)
        return sum(learning, self.anchor.new_zeros(()))

    def describe(self) -> dict[str, Any]:
        return {"dim": self.dim} | {
            f"block {place}, {name}": value
            for place, part in enumerate(self.parts, 1)
            for name, value in part.describe().items()
        }

    def diagnose(self, prepared: Tensor) -> tuple[str, str] | None:
        return next(filter(None, (part.diagnose(prepared) for part in self.parts)), None)


class MixedBlocks(SideBySide):
    """Some part has no table of letters."""

    def __init__(self, parts: Sequence[WordReader]) -> None:
        super().__init__(parts[0].theory)
        self.hold(parts)


class TableBlocks(SideBySide, WordAlgebra):
    """Every part has a table of letters, so the whole has one."""

    def __init__(self, parts: Sequence[WordAlgebra]) -> None:
        super().__init__(parts[0].theory, [size for part in parts for size in part.blocks])
        self.hold(parts)
        self.orthogonal = all(part.orthogonal for part in parts)

    @property
    def pinned(self) -> bool:  # type: ignore[override]
        return {part.pinned for part in pinnable_parts(self)} == {True}

    def tables(self) -> Blocks:
        return [table for part in self.parts for table in part.tables()]

    def tables_of(self, chosen: Tensor | None) -> Blocks:
        return [table for part in self.parts for table in part.tables_of(chosen)]

    def fixed_tables(self) -> Blocks | None:
        fixed = [part.fixed_tables() for part in self.parts]
        return None if None in fixed else [table for tables in fixed for table in tables]


class _Joined(Features):
    def __init__(self, parts: Sequence[Features]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        self.size = sum(part.size for part in parts)

    def forward(self, embedded: Sequence[Any]) -> Tensor:
        return torch.cat([part(each) for part, each in zip(self.parts, embedded, strict=True)], -1)


def build(call: Call, context: Context) -> WordReader:
    require_words(call, context.theory)
    hint = "List algebras of words, as in `blocks(representation(), matrices(dim=4))`."
    if call.keywords:
        raise AlgebraError("`blocks` takes no named arguments", call.keywords[0].span, hint)
    if not 1 <= len(call.positional) <= MAX_PARTS:
        raise AlgebraError(f"`blocks` takes from 1 to {MAX_PARTS} algebras", call.span, hint)
    parts = []
    for expression in call.positional:
        part = context.algebra(expression)
        if not isinstance(part, WordReader) or part.acts_on_latents:
            message = f"`{as_call(expression).name}` is not a plain algebra of words"
            raise AlgebraError(message, expression.span, hint)
        parts.append(part)
    if len(parts) == 1:
        return parts[0]
    tabled = [part for part in parts if isinstance(part, WordAlgebra)]
    return TableBlocks(tabled) if len(tabled) == len(parts) else MixedBlocks(parts)
