"""`representation(...)` and `matrices(...)` of a Lie algebra: a matrix for each generator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.literals import read_array
from algebra_dsl.algebras.shared.matrix_moving import Blocks, MatrixAlgebra
from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, pointing_at
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.kernels.letters import gathered
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.nn.lie.groups import LearnedGroup, LieGroup
from algebra_dsl.nn.modes import like
from algebra_dsl.representations.exactness import bracket_residual
from algebra_dsl.representations.given import read_generators
from algebra_dsl.representations.lie.find import (
    MAX_LIE_SIZE,
    constants_of,
    represent_lie,
    require_room,
)
from algebra_dsl.representations.lie.search import independence_floor
from algebra_dsl.representations.verification import require_laws
from algebra_dsl.syntax import parse_theory, read_words
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.brackets import LIE_AXIOMS
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.terms import Coefficient

_SETTINGS = ("dim", "compact")


class LieMatrices(MatrixAlgebra, GeneratorMatrices):
    """Terms take their values in the Lie algebra, and inputs stand for elements of its group.

    An input is coordinates x, which stand for exp(x), or a path of them, which stands for the
    product. In a word, generator k stands for exp(X_k).
    """

    group: LieGroup

    def __init__(self, theory: Theory, dim: int) -> None:
        super().__init__(theory)
        free = parse_theory(f"Free({len(theory.generators)})")
        self._free_group = replace(free, name=theory.name, generators=theory.generators)
        self.dim, self.feature_size = dim, dim * dim

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        left, right = arguments
        return left @ right - right @ left

    def generator(self, index: int) -> Tensor:
        return self.group.generators[index - 1 : index].to(self.anchor, copy=True)

    def generator_matrices(self) -> Tensor:
        return self.group.generators.to(self.anchor)

    def combine(self, summands: Sequence[tuple[Coefficient, Tensor]]) -> Tensor:
        zero = self.anchor.new_zeros(1, self.group.size, self.group.size)
        return sum((float(scale) * part for scale, part in summands), zero)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        return self.floats(torch.randn(count, self.group.count, generator=rng, device="cpu"))

    def element(self, value: Any) -> Tensor:
        """Coordinates `[batch, generators]`, or matrices `[batch, dim, dim]` as they are."""
        value, size = self.floats(value), self.group.size
        if value.ndim == 3 and value.shape[1:] == (size, size):
            return value
        if value.ndim not in (1, 2) or value.shape[-1] != self.group.count:
            raise AlgebraError(
                f"elements are coordinates [batch, {self.group.count}] or matrices "
                f"[batch, {size}, {size}], not {list(value.shape)}"
            )
        return self.group.matrix(torch.atleast_2d(value))

    def verdict(self, law: Law) -> Verdict:
        if law in LIE_AXIOMS.laws:
            return Verdict(True, "the bracket is the commutator of matrices")
        return self._bracket_verdict(law)

    def prepare(self, inputs: Any) -> Tensor:
        """Paths `[batch, steps, generators]`."""
        count = self.group.count
        if not _holds_floats(inputs):
            words = inputs.tolist() if isinstance(inputs, Tensor | np.ndarray) else inputs
            rows = read_words([words] if isinstance(words, str) else words, self.word_theory)
            letters = torch.from_numpy(rows)
            inputs = (
                functional.one_hot(letters.abs(), count + 1)[..., 1:] * letters.sign()[..., None]
            )
        paths = self.floats(inputs)
        if paths.ndim not in (2, 3) or paths.shape[-1] != count:
            raise AlgebraError(
                f"inputs are words, coordinates [batch, {count}] or paths [batch, steps, {count}], "
                f"not {list(paths.shape)}"
            )
        return paths if paths.ndim == 3 else paths[:, None]

    def represent(self, prepared: Tensor) -> Tensor:
        steps = max(prepared.shape[1], 1)
        padding = (1 << (steps - 1).bit_length()) - prepared.shape[1]
        factors = self.group.exp(functional.pad(prepared, (0, 0, 0, padding)))
        with without_autocast(factors):
            while factors.shape[1] > 1:
                factors = factors[:, ::2] @ factors[:, 1::2]
        return factors[:, 0].to(self.anchor)

    def describe(self) -> dict[str, Any]:
        return {"dim": self.group.size}

    def _bracket_verdict(self, law: Law) -> Verdict:
        return Verdict(None, "the matrices are learned")

    def exponents(self, chosen: Tensor | None) -> Blocks:
        wide = self._widened(self.anchor)
        return [gathered(like(self.group.generators, wide), chosen)[:, None]]

    @property
    def word_theory(self) -> Theory:
        return self._free_group


class FixedLieMatrices(LieMatrices):
    def __init__(self, theory: Theory, matrices: Any, method: str, discrete: Any = ()) -> None:
        group = LieGroup(matrices)
        super().__init__(theory, group.size)
        self.group, self.method = group, method
        self.discrete = discrete
        """The matrices of a group's discrete generators, which only a space has a use for."""

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"method": self.method}

    def keeps_lengths(self) -> bool:
        logs = self.group.generators
        sizes = logs.abs().amax((1, 2), keepdim=True)
        return bool(((logs + logs.mT).abs() <= EXACT_RESIDUAL * sizes).all())

    def _bracket_verdict(self, law: Law) -> Verdict:
        reason = f"residual {self._residual:.1g} on fixed matrices: {self.method}"
        return Verdict(self._residual <= EXACT_RESIDUAL, reason)

    @cached_property
    def _residual(self) -> float:
        matrices = self.group.generators.detach().cpu().double().numpy()
        return bracket_residual(matrices, constants_of(self.theory))


class LearnedLieMatrices(LieMatrices, Pinnable):
    def __init__(self, theory: Theory, dim: int, constants: np.ndarray) -> None:
        super().__init__(theory, dim)
        self.floor, self.scale = independence_floor(constants), float(np.abs(constants).max())
        start = nn.init.orthogonal_(torch.empty(len(constants), dim * dim), 2 * self.floor)
        self.generators = nn.Parameter(start.view(-1, dim, dim))
        self.make_room_to_pin(1, dim)
        self.group = LearnedGroup(self)

    def generator_matrices(self) -> Tensor:
        return self.fixed.generators[:, 0] if self.pinned else self.generators

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """The brackets' errors, plus a cost for nearing dependence, since zero keeps them all."""
        errors = super().penalty(weights, latents)
        if not weights or not self.generators.isfinite().all():
            return errors
        precise = self.generators.to(torch.promote_types(self.generators.dtype, torch.float32))
        sizes = torch.linalg.svdvals(precise.flatten(1))
        # Shrinking lowers the errors too, which would trap the matrices at the floor.
        magnifier = 1 + (self.scale / sizes.clamp(min=self.floor / 2)).square().mean()
        shortfall = (self.floor - sizes).relu().square().sum()
        return (magnifier * errors + max(weights.values()) * shortfall).to(errors)

    def _bracket_verdict(self, law: Law) -> Verdict:
        if not self.pinned:
            return super()._bracket_verdict(law)
        generators = self.fixed.exact_table()[1:, 0]
        return FixedLieMatrices(self.theory, generators, "polish").verdict(law)


def build_representation(call: Call, context: Context) -> FixedLieMatrices:
    theory = context.theory
    if len(call.positional) > 2:
        hint = f"Name them, as in `representation({theory.generators[0]}=[[0, -1], [1, 0]])`."
        raise AlgebraError("the matrices need their names", call.positional[2].span, hint)
    arguments = Arguments(call, *parameters_of(call, theory))
    dim = arguments.integer("dim", None, most=MAX_LIE_SIZE)
    compact = arguments.flag("compact", None)

    def search() -> dict[str, Any]:
        if arguments.given.keys() - _SETTINGS:
            return {"matrices": _given(arguments, context, dim).tolist(), "method": "given"}
        found = represent_lie(theory, dim, context.seed, compact)
        matrices, discrete = found.matrices.tolist(), found.discrete.tolist()
        return {"matrices": matrices, "method": found.method, "discrete": discrete}

    with pointing_at(call.span):
        return FixedLieMatrices(theory, **context.remember("lie representation", search))


def _given(arguments: Arguments, context: Context, dim: int | None) -> np.ndarray:
    """By name, or all in the list `generators`; verified."""
    theory = context.theory
    if "compact" in arguments:
        message = "`compact` does not apply to given matrices"
        raise AlgebraError(message, arguments.span("compact"), "Leave it out.")
    named = {
        name: read_array(value, context.bindings)
        for name, value in arguments.given.items()
        if name != "dim"
    }
    listed = "generators" in named and "generators" not in theory.generators
    if listed and len(named) > 1:
        raise AlgebraError("matrices are given both as `generators` and by name", hint="Keep one.")
    matrices = read_generators(theory, named["generators"] if listed else named)
    if dim not in (None, size := matrices.shape[-1]):
        message = f"the matrices have size {size}, not {dim}"
        raise AlgebraError(message, arguments.span("dim"), "Leave `dim` out.")
    if size > MAX_LIE_SIZE:
        raise AlgebraError(f"the size of a Lie algebra's matrices is at most {MAX_LIE_SIZE}")
    require_laws(theory, matrices)
    return matrices


def build_matrices(call: Call, context: Context) -> LearnedLieMatrices:
    arguments = Arguments(call, *parameters_of(call, context.theory))
    dim, constants = arguments.integer("dim", most=MAX_LIE_SIZE), constants_of(context.theory)
    with pointing_at(arguments.span("dim")):
        require_room(context.theory, constants, dim)
    return LearnedLieMatrices(context.theory, dim, constants)


def _holds_floats(inputs: Any) -> bool:
    """Whole numbers and text are words, as for every other model."""
    if isinstance(inputs, Tensor):
        return inputs.is_floating_point()
    if isinstance(inputs, np.ndarray):
        return inputs.dtype.kind == "f"
    if isinstance(inputs, list | tuple):
        return any(map(_holds_floats, inputs))
    return isinstance(inputs, float | np.floating)
