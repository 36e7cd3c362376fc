"""Move generator matrices onto the relations, by Levenberg-Marquardt.

Each step is the damped least-squares step of smallest norm, so the result stays near the start.
A group's generator M moves to M exp(X), which keeps it invertible; any other moves to M + X.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np
from scipy.linalg import expm
from scipy.sparse.linalg import LinearOperator, lsqr

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.descent import levenberg_marquardt
from algebra_dsl.representations.evaluation import (
    Floats,
    Integers,
    nearest_orthogonal,
    residual,
)
from algebra_dsl.theory import Theory
from algebra_dsl.theory.letter_matrices import letter_matrices
from algebra_dsl.theory.polynomials import Vanishing, relation_sums

Directions = Callable[[Floats], Floats]
"""An orthogonal projection of steps `[..., dim, dim]` onto those that are allowed."""

_MOST_STORED_ENTRIES = 30_000_000
_MOST_DENSE_UNKNOWNS = 1300
_MOST_DENSE_ENTRIES = 2_000_000
_MOST_INNER_STEPS = 400
_ROUNDING = 1e-15
_PATIENCE = 12
"""A descent that has not gained a tenth in this many steps is at a local minimum."""


def project(
    theory: Theory, generators: Floats, orthogonal: bool = False, seconds: float = 30.0
) -> tuple[Floats, float]:
    """Matrices near `generators` that satisfy the relations, and their residual.

    If there are none nearby, or `seconds` of CPU time pass, the best so far is returned and
    its residual says so. With `orthogonal`, the result is orthogonal too.
    """
    start: np.ndarray = np.array(generators, dtype=np.float64)
    if start.ndim != 3 or start.shape != (len(theory.generators), *start.shape[-1:] * 2):
        raise AlgebraError(
            f"expected {len(theory.generators)} square matrices, not the shape {list(start.shape)}"
        )
    if not np.isfinite(start).all():
        return start, float("inf")
    if orthogonal:
        start = nearest_orthogonal(start)
    moved = descend(theory, start, skew if orthogonal else None, seconds, most_steps=120)
    return moved, residual(theory, moved)


def skew(steps: Floats) -> Floats:
    return (steps - steps.swapaxes(-1, -2)) / 2


def descend(
    theory: Theory, start: Floats, directions: Directions | None, seconds: float, most_steps: int
) -> Floats:
    """`start` after descent along `directions`, a Lie algebra of matrices; None allows any."""
    sums = relation_sums(theory)
    _require_room(sums, start.shape[-1])
    if not sums:
        return start
    deadline = time.process_time() + seconds
    history: list[float] = []
    with np.errstate(all="ignore"):
        first = _Point(theory, sums, start, directions)
        for best in levenberg_marquardt(
            first, attrgetter("cost"), attrgetter("moved"), 0.1, least_damping=1e-6
        ):
            history.append(best.cost)
            floor = _ROUNDING * (1e3 if best.rejections else 1)
            stalled = len(history) > _PATIENCE and best.cost > 0.9 * history[-_PATIENCE]
            spent = len(history) > most_steps or time.process_time() > deadline
            if not floor < best.cost < np.inf or stalled or spent:
                break
    if theory.kind == "group":
        return best.point.generators
    # An entry on its way to zero never arrives, and what is left of it breaks the relations.
    return np.where(np.abs(best.point.generators) < 10 * _ROUNDING, 0, best.point.generators)


def _require_room(sums: list[Vanishing], dim: int) -> None:
    letters = sum(len(word) for relation in sums for word, _ in relation.terms)
    if letters * dim * dim > _MOST_STORED_ENTRIES:
        raise AlgebraError(
            f"relations of {letters:,} letters are too long to solve numerically in size {dim}",
            hint="Use smaller matrices.",
        )


@dataclass(frozen=True)
class _Derivative:
    """Of one relation's error: the sum over its letters of `before @ step[generator] @ after`."""

    generators: Integers
    before: Floats
    after: Floats


class _Point:
    """Generators, their errors, and the derivative of those."""

    def __init__(
        self,
        theory: Theory,
        sums: list[Vanishing],
        generators: Floats,
        directions: Directions | None,
    ) -> None:
        self.theory, self.sums = theory, sums
        self.generators = generators
        self.directions = directions
        self.multiplies = theory.kind == "group" or directions is not None
        try:
            self.letters = letter_matrices(generators, theory.kind == "group")
        except np.linalg.LinAlgError:
            self.cost = np.inf
            return
        self.prefixes = [
            [float(scale) * _prefixes(self.letters, word) for word, scale in relation.terms]
            for relation in sums
        ]
        self.errors = np.array([sum(each[-1] for each in terms) for terms in self.prefixes])
        self.cost = float(np.nan_to_num(np.linalg.norm(self.errors), nan=np.inf, posinf=np.inf))

    def moved(self, relative_damping: float) -> _Point:
        # Damping in proportion to the error converges fast onto a whole manifold of solutions.
        damping = relative_damping * self.cost
        unknowns = self.generators.size
        dense = (
            unknowns <= _MOST_DENSE_UNKNOWNS and unknowns * self.errors.size <= _MOST_DENSE_ENTRIES
        )
        flat = self._dense_step(damping) if dense else self._iterative_step(damping)
        step = self._allowed(flat.reshape(self.generators.shape))
        if not np.isfinite(step).all():
            return self
        moved = self.generators @ expm(step) if self.multiplies else self.generators + step
        return _Point(self.theory, self.sums, moved, self.directions)

    @cached_property
    def derivatives(self) -> list[_Derivative]:
        derivatives = []
        for relation, terms in zip(self.sums, self.prefixes, strict=True):
            sides = map(self._side, (word for word, _ in relation.terms), terms)
            parts: list[np.ndarray] = [np.concatenate(pair) for pair in zip(*sides, strict=True)]
            derivatives.append(_Derivative(*parts))
        return derivatives

    @cached_property
    def normal_equations(self) -> tuple[Floats, Floats]:
        count, dim, _ = self.generators.shape
        jacobian = np.zeros((len(self.errors), dim, dim, count, dim, dim))
        for rows, derivative in zip(jacobian, self.derivatives, strict=True):
            for generator in set(derivative.generators.tolist()):
                uses = derivative.generators == generator
                before = derivative.before[uses].reshape(-1, dim * dim)
                outer = before.T @ derivative.after[uses].reshape(-1, dim * dim)
                rows[:, :, generator] = outer.reshape((dim,) * 4).transpose(0, 3, 1, 2)
        flat = self._allowed(jacobian).reshape(self.errors.size, -1)
        return flat.T @ flat, flat.T @ self.errors.ravel()

    def _side(self, word: tuple[int, ...], prefixes: Floats) -> tuple[Integers, Floats, Floats]:
        letters = np.array(word, dtype=np.int64)
        suffixes = _prefixes(self.letters.swapaxes(1, 2), word[::-1])[::-1].swapaxes(1, 2)
        places = np.arange(len(word))
        if not self.multiplies:
            return letters - 1, prefixes[places], suffixes[places + 1]
        # M exp(X) puts X after the letter, and its inverse puts -X before the letter.
        cuts = places + (letters > 0)
        return np.abs(letters) - 1, prefixes[cuts] * np.sign(letters)[:, None, None], suffixes[cuts]

    def _allowed(self, steps: Floats) -> Floats:
        return steps if self.directions is None else self.directions(steps)

    def _dense_step(self, damping: float) -> Floats:
        normal, gradient = self.normal_equations
        # Less damping than the rounding of `normal` would send steps along its null space.
        damping = max(damping, 1e-13 * float(normal.diagonal().max()), 1e-300)
        return -np.linalg.solve(normal + damping * np.eye(len(normal)), gradient)

    def _iterative_step(self, damping: float) -> Floats:
        def forward(flat: Floats) -> Floats:
            step = self._allowed(flat.reshape(self.generators.shape))
            changes = [(d.before @ step[d.generators] @ d.after).sum(0) for d in self.derivatives]
            return np.ravel(changes)

        def backward(flat: Floats) -> Floats:
            step = np.zeros_like(self.generators)
            for d, error in zip(self.derivatives, flat.reshape(self.errors.shape), strict=True):
                parts = (d.before.mT @ error @ d.after.mT).reshape(len(d.generators), error.size)
                owners = d.generators == np.arange(len(step))[:, None]
                step += (owners @ parts).reshape(step.shape)
            return self._allowed(step).ravel()

        jacobian = LinearOperator((self.errors.size, self.generators.size), forward, backward)
        return lsqr(
            jacobian,
            -self.errors.ravel(),
            damp=damping**0.5,
            atol=1e-5,
            btol=1e-4,
            iter_lim=_MOST_INNER_STEPS,
        )[0]


def _prefixes(letters: Floats, word: tuple[int, ...]) -> Floats:
    """The product of every prefix of `word`, from the empty one to the whole."""
    products = np.empty((len(word) + 1, *letters.shape[1:]))
    products[0] = letters[0]
    for place, letter in enumerate(word):
        np.dot(products[place], letters[letter], out=products[place + 1])
    return products
