"""Groups and monoids as block-diagonal matrices: what every algebra of words shares."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.base import Algebra, Features, Latents, Verdict
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import prefix_products, word_product
from algebra_dsl.syntax import read_words
from algebra_dsl.theory import Law, Letters, Theory
from algebra_dsl.theory.models import Call

Blocks = list[Tensor]
"""Block-diagonal matrices: one tensor `[..., count, size, size]` for each run of equal blocks."""

EXACT_RESIDUAL = 1e-10
"""The largest relative residual, in float64, at which fixed matrices keep a relation exactly."""

_LONGEST_BATCHED_RELATION = 64
_SAMPLED_WORD_LENGTH = 4


class WordAlgebra(Algebra[Tensor]):
    """Elements are matrices `[batch, dim, dim]`; a subclass gives the matrix of each letter."""

    relation_words: Tensor
    relation_laws: Tensor

    def __init__(self, theory: Theory, blocks: Sequence[int]) -> None:
        super().__init__(theory)
        self.blocks = tuple(blocks)
        self.dim = sum(blocks)
        self.feature_size = sum(size * size for size in blocks)
        self._batch_short_relations()

    @abstractmethod
    def tables(self) -> Blocks:
        """The letter tables, `[letters, count, size, size]`, indexed by Tietze letter."""

    def fixed_tables(self) -> Blocks | None:
        """The tables in float64 on the CPU, if training cannot change them."""
        return None

    def generator_matrices(self) -> Tensor:
        """`[generators, dim, dim]`."""
        count = len(self.theory.generators)
        return block_diagonal([table[1 : count + 1] for table in self.tables()])

    def prepare(self, inputs: Any) -> Tensor:
        if isinstance(inputs, str):
            inputs = [inputs]
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iuf":
            inputs = torch.tensor(inputs)
        if not isinstance(inputs, Tensor):
            return torch.from_numpy(read_words(inputs, self.theory)).to(self.anchor.device)
        if inputs.ndim != 2 or inputs.is_floating_point() or inputs.dtype == torch.bool:
            raise AlgebraError(
                "words must be an integer tensor [batch, length], "
                f"not {inputs.dtype} {list(inputs.shape)}",
                hint="Generator k is k, its inverse is -k, and 0 pads.",
            )
        words = inputs.to(self.anchor.device, torch.int64)
        self._require_letters(words)
        return words

    def represent(self, prepared: Tensor) -> Tensor:
        return block_diagonal(self.embed(prepared))

    def embed(self, prepared: Tensor) -> Blocks:
        return [word_product(table, prepared) for table in self.tables()]

    def embed_prefixes(self, prepared: Tensor) -> Blocks:
        return [prefix_products(table, prepared) for table in self.tables()]

    def features(self, embedded: Blocks) -> Tensor:
        return torch.cat([blocks.flatten(-3) for blocks in embedded], dim=-1)

    def invariant(self, call: Call) -> Features:
        from algebra_dsl.algebras.invariants import build_invariant

        return build_invariant(call, self.blocks)

    def element(self, value: Any) -> Tensor:
        """Words, or matrices as they are."""
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            return self.represent(self.prepare(value))
        if value.ndim not in (2, 3) or value.shape[-2:] != (self.dim, self.dim):
            raise AlgebraError(
                f"elements are words or matrices [batch, {self.dim}, {self.dim}], "
                f"not {list(value.shape)}"
            )
        return self.floats(value).reshape(-1, self.dim, self.dim)

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        # The theory has only a product, an inverse and an identity, so arity tells them apart.
        match arguments:
            case (left, right):
                return left @ right
            case (matrices,):
                return torch.linalg.inv(matrices)
        return torch.eye(self.dim, dtype=self.anchor.dtype, device=self.anchor.device)[None]

    def generator(self, index: int) -> Tensor:
        return block_diagonal([table[index : index + 1] for table in self.tables()])

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        letters = torch.tensor((0, *self.theory.alphabet))
        return letters[torch.randint(len(letters), (count, _SAMPLED_WORD_LENGTH), generator=rng)]

    def verdict(self, law: Law) -> Verdict:
        if self.theory.holds_freely(law):
            return Verdict(True, "it holds for every product of matrices")
        tables = self.fixed_tables()
        if tables is None:
            return Verdict(None, "the generators are learned, and nothing makes them satisfy it")
        if law.variables:
            return Verdict(None, "it has variables, and a residual covers only single elements")
        residual = relative_residual(tables, self._relations_of(law))
        if residual <= EXACT_RESIDUAL:
            return Verdict(True, f"the fixed matrices satisfy it to {residual:.0e} in float64")
        return Verdict(False, f"the fixed matrices miss it by {residual:.2g}")

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """Short relations cost their squared Frobenius error, all in one batch."""
        others = {name: weight for name, weight in weights.items() if name not in self._batched}
        total = super().penalty(others, latents)
        if len(others) == len(weights):
            return total
        law_weights = self.anchor.new_tensor([weights.get(name, 0.0) for name in self._batched])
        for blocks in self.embed(self.relation_words):
            lhs, rhs = blocks.chunk(2)
            errors = (lhs - rhs).square().sum((1, 2, 3))
            total = total + (errors * law_weights[self.relation_laws]).sum()
        return total

    def describe(self) -> dict[str, Any]:
        return {"dim": self.dim, "blocks": list(self.blocks)}

    def _relations_of(self, law: Law) -> list[tuple[Letters, Letters]]:
        letters = self.theory.letters
        return [(letters(equation.lhs), letters(equation.rhs)) for equation in law.equations]

    def _batch_short_relations(self) -> None:
        """Long relations are left to the evaluator, which takes their powers by squaring."""
        relations = self.theory.relations
        long = {
            relation.law
            for relation in relations
            if max(len(relation.lhs), len(relation.rhs)) > _LONGEST_BATCHED_RELATION
        }
        short = [relation for relation in relations if relation.law not in long]
        self._batched = {name: at for at, name in enumerate(dict.fromkeys(r.law for r in short))}
        words = pad_words([r.lhs for r in short] + [r.rhs for r in short])
        laws = torch.tensor([self._batched[r.law] for r in short], dtype=torch.int64)
        self.register_buffer("relation_words", words, persistent=False)
        self.register_buffer("relation_laws", laws, persistent=False)

    def _require_letters(self, words: Tensor) -> None:
        if words.numel() == 0:
            return
        most = len(self.theory.generators)
        least = -most if self.theory.kind == "group" else 0
        smallest, largest = map(int, torch.aminmax(words))
        if smallest < least or largest > most:
            raise AlgebraError(
                f"{largest if largest > most else smallest} is not a letter of {self.theory.name}",
                hint=f"Its letters run from {least} to {most}, and 0 pads.",
            )


def require_words(call: Call, theory: Theory) -> None:
    """Refuse a theory that is not a group or monoid given by generators."""
    if not theory.has_words or not theory.generators:
        raise AlgebraError(
            f"`{call.name}` needs a group or monoid with generators, and {theory.name} is not one",
            call.span,
            "For a theory of operations and laws, use `vectors`, `transport` or `networks`.",
        )


def pad_words(words: Sequence[Letters]) -> Tensor:
    padded = np.zeros((len(words), max(map(len, words), default=0)), dtype=np.int64)
    for row, word in zip(padded, words, strict=True):
        row[: len(word)] = word
    return torch.from_numpy(padded)


def relative_residual(tables: Blocks, relations: Sequence[tuple[Letters, Letters]]) -> float:
    """The largest entry of lhs - rhs over `relations`, relative to their entries where over 1."""
    words = pad_words([lhs for lhs, _ in relations] + [rhs for _, rhs in relations])
    lhs, rhs = torch.cat([word_product(table, words).flatten(1) for table in tables], 1).chunk(2)
    scale = torch.maximum(lhs.abs(), rhs.abs()).amax(1).clamp(min=1)
    return float(((lhs - rhs).abs().amax(1) / scale).max())


def block_diagonal(runs: Blocks) -> Tensor:
    """`[..., dim, dim]` from the blocks on its diagonal."""
    if len(runs) == 1 and runs[0].shape[-3] == 1:
        return runs[0].squeeze(-3)
    blocks = [block for run in runs for block in run.unbind(-3)]
    dim = sum(block.shape[-1] for block in blocks)
    matrices = blocks[0].new_zeros(*blocks[0].shape[:-2], dim, dim)
    start = 0
    for block in blocks:
        end = start + block.shape[-1]
        matrices[..., start:end, start:end] = block
        start = end
    return matrices
