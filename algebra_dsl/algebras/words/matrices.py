"""`matrices(...)`: a learned matrix for each generator (Laird et al., MatrixNet)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.pinning import LearnedWords
from algebra_dsl.algebras.shared.word_algebra import Blocks, require_words
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.kernels import letter_table
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.kernels.letters import gathered
from algebra_dsl.limits import MAX_MATRIX_SIZE, limit_weights
from algebra_dsl.nn.perceptrons import ACTIVATIONS, ODD_ACTIVATIONS, perceptron, perceptron_weights
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import Call, Constant, Expression, Items

_MOST_MEASURED = 10_000


class MatrixBlock(nn.Module):
    """Every generator's logarithm, flat: free weights, or a network on its one-hot code."""

    def __init__(
        self, count: int, entries: int, hidden: tuple[int, ...], activation: str, spread: float
    ) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(count, hidden[0] if hidden else entries))
        self.activation = ACTIVATIONS[activation]()
        self.network = perceptron([*hidden, entries], activation, bias=False) if hidden else None
        with torch.no_grad():
            if self.network is None:
                self.codes.mul_(spread)
            else:
                self.codes.mul_(hidden[0] ** -0.5)
                *_, last_weights = self.network.parameters()
                some = torch.arange(min(count, _MOST_MEASURED))
                last_weights.mul_(spread / self(some).square().mean().sqrt())

    def forward(self, chosen: Tensor | None = None) -> Tensor:
        activated = self.activation(gathered(self.codes, chosen))
        if self.network is None:
            # Never the weights themselves, whose memory FSDP frees when this returns.
            return activated.clone() if chosen is None else activated
        with without_autocast(activated):
            return self.network(activated)


class LearnedMatrices(LearnedWords):
    """A group's generator is exp(A); a monoid's is I + A, which may be singular."""

    signs: Tensor | None

    def __init__(
        self,
        theory: Theory,
        size: int,
        channels: int,
        block: MatrixBlock,
        orthogonal: bool,
        signs: Tensor | None,
    ) -> None:
        super().__init__(theory, size, channels)
        self.block = block
        self.orthogonal = orthogonal
        self.register_buffer("signs", signs)
        self.may_choose_signs = signs is None and (theory.kind == "group" or orthogonal)
        if self.may_choose_signs:
            self.register_load_state_dict_pre_hook(_take_saved_signs)

    def choose_signs(self, signs: Tensor) -> None:
        """Set the sign of each generator's determinant, as `determinant=[...]` does."""
        if (signs > 0).all():
            self.signs = None
        else:
            others = (0, self.shape[1] - 1)
            self.signs = nn.functional.pad(signs[:, None], others, value=1).to(self.anchor)

    def learned_generators(self) -> Tensor:
        return self.learned_table()[1 : self.shape[0] + 1]

    def tables_of(self, chosen: Tensor | None) -> Blocks:
        return super().tables_of(chosen) if self.pinned else [self.learned_table(chosen)]

    def exponents(self, chosen: Tensor | None) -> Blocks | None:
        is_plain = self.signs is None and (self.theory.kind == "group" or self.orthogonal)
        return [self._logs(chosen)] if is_plain and not self.pinned else None

    def _logs(self, chosen: Tensor | None) -> Tensor:
        logs = self.block(chosen).view(-1, *self.shape[1:]).to(self.anchor.dtype)
        return logs - logs.mT if self.orthogonal else logs

    def learned_table(self, chosen: Tensor | None = None) -> Tensor:
        logs = self._logs(chosen)
        signs = None if self.signs is None else gathered(self.signs, chosen)
        if self.theory.kind == "group":
            return letter_table(logs, signs)
        if self.orthogonal or signs is not None:
            return letter_table(logs, signs)[: logs.shape[0] + 1]
        identity = torch.eye(logs.shape[-1], dtype=logs.dtype, device=logs.device)
        return torch.cat([torch.zeros_like(logs[:1]), logs]) + identity


def _take_saved_signs(
    algebra: LearnedMatrices, weights: dict[str, Any], prefix: str, *_: Any
) -> None:
    signs = weights.get(f"{prefix}signs")
    algebra.signs = None if signs is None else signs.to(algebra.anchor, copy=True)


def build(call: Call, context: Context) -> LearnedMatrices:
    theory = context.theory
    require_words(call, theory)
    arguments = Arguments(call, *parameters_of(call, theory))
    dim, channels = read_dim_and_channels(arguments)
    activation = arguments.choice("activation", ACTIVATIONS, "linear")
    if theory.kind == "group" and activation not in ODD_ACTIVATIONS:
        raise AlgebraError(
            f"`{activation}` is not odd, so a generator and its inverse would not cancel",
            arguments.span("activation"),
            f"In a group, use {listing(ODD_ACTIVATIONS, 'or')}. A monoid may use any activation.",
        )
    count, size, hidden = len(theory.generators), dim // channels, arguments.integers("hidden", ())
    limit_weights(perceptron_weights([count, *hidden, dim * size]), call.span)
    spread = arguments.number("scale", 0.5, most=100) * size**-0.5
    signs = None
    if "determinant" in arguments:
        signs = _read_signs(arguments.expression("determinant"), count, channels)
    block = MatrixBlock(count, dim * size, hidden, activation, spread)
    return LearnedMatrices(
        theory, size, channels, block, arguments.flag("orthogonal", False), signs
    )


def read_dim_and_channels(arguments: Arguments) -> tuple[int, int]:
    dim = arguments.integer("dim", most=MAX_MATRIX_SIZE)
    channels = arguments.integer("channels", 1)
    if dim % channels:
        raise AlgebraError(
            f"{channels} channels do not divide dim={dim}",
            arguments.span("channels"),
            f"`dim` is the whole size: for {channels} blocks of size {dim}, "
            f"write dim={dim * channels}.",
        )
    return dim, channels


def _read_signs(value: Expression, count: int, channels: int) -> Tensor:
    """One sign, one for each generator, or for each generator a list with one for each channel."""

    def entries(items: Items, wanted: int, each: str) -> tuple[Expression, ...]:
        if len(items.values) != wanted:
            raise AlgebraError(f"expected {wanted} signs, one for each {each}", items.span)
        return items.values

    def sign(entry: Expression) -> float:
        if not isinstance(entry, Constant) or entry.value not in (1, -1):
            raise AlgebraError("a determinant's sign is 1 or -1", entry.span)
        return float(entry.value)

    generators = (
        entries(value, count, "generator") if isinstance(value, Items) else (value,) * count
    )
    return torch.tensor(
        [
            [sign(entry) for entry in entries(generator, channels, "channel")]
            if isinstance(generator, Items)
            else [sign(generator)] + [1.0] * (channels - 1)
            for generator in generators
        ]
    )
