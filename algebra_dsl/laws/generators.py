"""Interpretations whose learned constants can be solved for and then pinned, as polish does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import FixedWords
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.representations.descent import levenberg_marquardt
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.letter_matrices import letter_matrices

_MOST_UNKNOWNS = 4_096
_MOST_STEPS = 150
_PATIENCE = 12
"""A descent that has not gained a tenth in this many steps is at a local minimum."""
_ROUNDING = 1e-15
_DIFFERENCE = 1e-7
_SAMPLES = 4


class LearnedConstants(Interpretation[Tensor]):
    """An interpretation whose laws may depend on one real tensor of learned constants.

    Where `can_pin` is true, polish solves the laws for those constants and pins the solution.
    Only `verdict` decides whether pinned constants keep a law exactly.
    """

    can_pin = False
    pinned = False

    def constants(self) -> Tensor:
        """Their current values, in the form that `project` and `pin` take."""
        raise AlgebraError("this algebra has no learned constants")

    def pin(self, constants: Tensor | None) -> None:
        """Fix the constants at these values, in float64. None returns to the learned ones."""
        parts = [part for child in self.children() for part in pinnable_parts(child)]
        if constants is not None or not parts:
            raise AlgebraError("this algebra has no learned constants to pin")
        for part in parts:
            part.pin(None)

    def try_out(self, constants: Tensor) -> None:
        """Compute with these constants until the next `pin`. It may be quicker than that."""
        self.pin(constants)

    def law_errors(self, constants: Tensor) -> Tensor:
        """A vector that is zero where these constants keep the laws. It may try them out."""
        self.try_out(constants)
        rng = torch.Generator().manual_seed(0)
        values = ((law, self.sample_values(law, _SAMPLES, rng)) for law in self.open_laws())
        errors = [(u - v).flatten() for law, each in values for u, v in self.sides(law, each)]
        return torch.cat([constants.new_zeros(1), *errors])

    def law_jacobian(self, constants: Tensor) -> Tensor:
        """Of the laws' errors, `[errors, constants]`."""
        return differences(self.law_errors, constants, _units(constants))

    def decides(self, law: Law) -> bool:
        """Whether pinned constants can make `law` exact."""
        return not law.variables

    def starts(self, rng: np.random.Generator) -> Iterator[Tensor] | None:
        """Where to solve the laws from when there are no data, if the algebra knows best."""
        return None

    def merit(self) -> tuple[float, ...] | None:
        """Ranks a pinned solution, if the algebra can. It begins with 1 if none need be better."""
        return None

    def open_laws(self) -> list[Law]:
        """The laws that the constants decide."""
        return [law for law in self.theory.equational_laws if self.decides(law)]

    def project(self, constants: Tensor) -> tuple[Tensor, float]:
        """Nearby constants that keep the laws as well as possible, and the error that is left."""
        if constants.numel() > _MOST_UNKNOWNS:
            message = f"{constants.numel():,} constants are too many to solve the laws for"
            raise AlgebraError(message, hint=f"The limit is {_MOST_UNKNOWNS:,}.")
        found = nearest_solution(
            self.law_errors, self.law_jacobian, constants.detach().cpu().double()
        )
        # An entry on its way to zero never arrives, and what is left of it breaks the laws.
        found = found.masked_fill(found.abs() < 100 * _ROUNDING * constants.abs().max(), 0)
        return found, float(self.law_errors(found).abs().max().nan_to_num(torch.inf, torch.inf))


class GeneratorMatrices(LearnedConstants):
    """A matrix for each generator of a group, a monoid or a Lie algebra.

    Heat maps and `algebra-dsl represent` need only `generator_matrices`. Where the matrices
    are learned and can be pinned, training watches for their collapse and polish makes their
    laws exact. `LearnedWords` does all of that for a subclass.

    >>> import algebra_dsl as ad
    >>> model = ad.parse("model M of Braid(3) { algebra matrices(dim=4) }").compile()
    >>> isinstance(model.algebra, GeneratorMatrices), model.algebra.generator_matrices().shape
    (True, torch.Size([2, 4, 4]))
    """

    orthogonal = False
    """Whether the matrices are orthogonal, and must stay so when they are projected."""

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory)
        self.solved_theory = theory
        """The laws that `project` solves. An algebra that borrows the matrices may set its own."""

    @abstractmethod
    def generator_matrices(self) -> Tensor:
        """`[generators, dim, dim]`."""

    def generator_blocks(self) -> Tensor:
        """The equal blocks on the diagonal, `[generators, blocks, size, size]`."""
        return self.generator_matrices()[:, None]

    def constants(self) -> Tensor:
        return self.generator_blocks()

    def project(self, constants: Tensor) -> tuple[Tensor, float]:
        """The blocks may have any size."""
        # These bring in much of scipy, for which only polish should wait.
        from algebra_dsl.representations.lie.search import project_brackets
        from algebra_dsl.representations.projection import project

        starts = (each.numpy() for each in constants.detach().cpu().double().unbind(1))
        found = [
            project_brackets(self.solved_theory, start)
            if self.theory.kind == "lie"
            else project(self.solved_theory, start, self.orthogonal)
            for start in starts
        ]
        blocks = np.stack([block for block, _ in found], axis=1)
        return torch.from_numpy(blocks), max(residual for _, residual in found)

    def law_jacobian(self, constants: Tensor) -> Tensor:
        def errors(copies: Tensor) -> Tensor:
            # Each copy of the generators is one more block, so one product serves them all.
            gaps = self.gaps(copies.transpose(0, 1).flatten(1, 2))
            return gaps.transpose(0, 1).reshape(len(copies), -1)

        return batched_differences(errors, constants)

    def gaps(self, blocks: Tensor) -> Tensor:
        """The difference of the sides of each equation, `[equations, blocks, size, size]`."""
        theory = self.solved_theory
        if theory.kind == "lie":
            from algebra_dsl.representations.lie.search import constants_of

            first, second = torch.triu_indices(len(blocks), len(blocks), 1)
            brackets = torch.from_numpy(constants_of(theory))[first, second]
            left, right = blocks[first], blocks[second]
            return left @ right - right @ left - torch.tensordot(brackets, blocks, 1)
        table = letter_matrices(blocks, theory.kind == "group", torch, torch.linalg.inv)
        sides = [each.lhs for each in theory.relations] + [each.rhs for each in theory.relations]
        gaps = torch.sub(*FixedWords(sides)(table).chunk(2))
        return torch.cat([gaps, blocks @ blocks.mT - table[0]]) if self.orthogonal else gaps


def pinnable_parts(module: nn.Module) -> list[LearnedConstants]:
    """The algebra itself if it has constants to pin, and otherwise those inside it that do."""
    if isinstance(module, LearnedConstants) and module.can_pin:
        return [module]
    parts = (part for child in module.children() for part in pinnable_parts(child))
    return list(dict.fromkeys(parts))


def nearest_solution(
    errors: Callable[[Tensor], Tensor], derivative: Callable[[Tensor], Tensor], start: Tensor
) -> Tensor:
    """Damped Gauss-Newton steps of smallest norm, so that the result stays near `start`."""
    identity = torch.eye(start.numel(), dtype=start.dtype)

    def cost(point: Tensor) -> float:
        return float(errors(point).norm().nan_to_num(torch.inf, torch.inf))

    def linearize(point: Tensor) -> Callable[[float], Tensor]:
        here = errors(point)
        jacobian = derivative(point).nan_to_num(0, 0, 0)
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ here

        def step(damping: float) -> Tensor:
            # Damping in proportion to the error converges fast onto a manifold of solutions.
            ridge = max(damping * float(here.norm()), 1e-12 * float(normal.max()), 1e-300)
            return point - torch.linalg.solve(normal + ridge * identity, gradient).view_as(point)

        return step

    history: list[float] = []
    for best in levenberg_marquardt(start, cost, linearize, 0.1, least_damping=1e-6):
        history.append(best.cost)
        floor = _ROUNDING * (1e2 if best.rejections else 1)
        stalled = len(history) > _PATIENCE and best.cost > 0.9 * history[-_PATIENCE]
        if not floor < best.cost < torch.inf or stalled or len(history) > _MOST_STEPS:
            break
    return best.point


def differences(function: Callable[[Tensor], Tensor], point: Tensor, directions: Tensor) -> Tensor:
    """The derivative of `function` along each of `directions`, on a new last axis.

    Forward differences in float64 are right to seven digits, which Gauss-Newton steps do not
    mind. Unlike a batched Jacobian, they run through the native kernels of any algebra.
    """
    step, here = _DIFFERENCE * (float(point.abs().max()) or 1.0), function(point)
    return torch.stack([function(point + step * each) - here for each in directions], -1) / step


def batched_differences(function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
    """The Jacobian `[values, entries]` of a function that takes a batch of points."""
    step = _DIFFERENCE * (float(point.abs().max()) or 1.0)
    values = function(torch.cat([point[None], point + step * _units(point)]))
    return (values[1:] - values[0]).T / step


def _units(constants: Tensor) -> Tensor:
    return torch.eye(constants.numel(), dtype=constants.dtype).view(-1, *constants.shape)
