"""The Lie algebra of a function: its gradients suggest one, and real moves confirm it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from algebra_dsl.discovery.symmetries.closure import CLOSED, openness
from algebra_dsl.discovery.symmetries.function import Function, is_off_centre, whitening_of
from algebra_dsl.discovery.symmetries.held_out import HeldOutInputs
from algebra_dsl.discovery.symmetries.result import ContinuousPart
from algebra_dsl.discovery.symmetries.spectrum import CLEAR_GAP, Products, count_below_gap, distance
from algebra_dsl.discovery.symmetries.tidy import TIDYING_COST, tidy_basis


def exact_algebra(function: Function, seen: np.ndarray, held_out: HeldOutInputs) -> ContinuousPart:
    """The motions along which the gradient vanishes, if moves along them change nothing."""
    examples, gradients = function.where_defined(function.scattered(seen))
    whitening, thinness = whitening_of(examples)
    products = Products(examples, gradients, whitening)
    # Whitening magnifies what rounding did to the thinnest direction.
    count, gap = count_below_gap(products.spectrum, function.rounding / thinness, 0)
    found = _tidied(function, products, count, gap)
    whole = _confirmed(found, found.basis, held_out, None)
    if len(whole.basis):
        return whole
    # A gradient does not see a jump, which may leave only some of the generators.
    kept = [len(_confirmed(found, each[None], held_out, None).basis) > 0 for each in found.basis]
    return _confirmed(found, found.basis[np.array(kept, dtype=bool)], held_out, None)


def approximate_algebra(
    function: Function, seen: np.ndarray, held_out: HeldOutInputs, tolerance: float
) -> ContinuousPart:
    """The motions under a clear gap of the spectrum, if moves along them change little."""
    examples, gradients = function.where_defined(seen)
    whitening, _ = whitening_of(examples)
    products = Products(examples, gradients, whitening)
    count, gap = count_below_gap(products.spectrum, function.rounding, tolerance)
    if count == 1 and gap < 2 * CLEAR_GAP:
        # One matrix is always closed under the bracket, so only its gap speaks for it.
        count = 0
    if count and (gap < CLEAR_GAP**2 or is_off_centre(examples)):
        # A function that is merely close to linear has a gap too. But it keeps that gap
        # when each gradient is paired with another input, which a true symmetry does not.
        shuffled = Products(examples, np.roll(gradients, 1, 0), whitening)
        count *= products.contrast(shuffled, products.slowest(count)) >= CLEAR_GAP
    found = _tidied(function, products, count, gap)
    return _confirmed(found, found.basis, held_out, tolerance)


def _tidied(function: Function, products: Products, count: int, gap: float) -> ContinuousPart:
    rough = products.slowest(count)
    found = ContinuousPart(rough[:0], products.spectrum, count, gap)
    if not count:
        return found
    allowed = max(TIDYING_COST * products.rate(rough), function.unit)
    allowed = min(allowed, products.spectrum[-count - 1] / 2)
    basis = tidy_basis(rough, products.whitening, lambda each: products.rate(each) <= allowed)
    if basis is None:
        return found
    return replace(found, basis=basis, distance=distance(rough, basis.astype(float)))


def _confirmed(
    found: ContinuousPart, basis: np.ndarray, held_out: HeldOutInputs, tolerance: float | None
) -> ContinuousPart:
    """`found` with this basis if that is confirmed, and else with none."""
    if len(basis) == len(found.basis) > 0 or (
        len(basis) and openness(basis.astype(float)) <= CLOSED
    ):
        generators = list(map(held_out.function.on_rows, basis.astype(float)))
        if (error := held_out.confirmed_error(generators, [], tolerance)) is not None:
            return replace(found, basis=basis, error=error)
    return replace(found, basis=basis[:0])
