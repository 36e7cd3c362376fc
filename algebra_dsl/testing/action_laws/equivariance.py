"""Test f(g.x) = g.f(x) for actions that the user supplies."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws import rounding
from algebra_dsl.laws.collapse import Separation
from algebra_dsl.testing.isolation import device_of, isolated
from algebra_dsl.testing.options import name_of, require_count, require_tolerance, word_theory
from algebra_dsl.testing.results import Counterexample, GrowthPoint, LawResult, Report, verdict_of
from algebra_dsl.testing.value_shrinking import Values, shrink_values
from algebra_dsl.testing.word_laws.probe import as_outputs
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word

Step = Callable[[int, Tensor], Any]
Action = Step | Mapping[str, Any] | Sequence[Any] | Tensor
"""`action(k, batch)` for generator k, from 1; or for each generator a function or a matrix."""

_LENGTHS = (2, 4, 8)
_WORDS_PER_LENGTH = 3
_BATCH = 256
_STEPS = 64
_SUSPECTS = 16


def check_equivariance(
    function: Callable[[Tensor], Any],
    theory: Theory | str,
    inputs: Any = None,
    *,
    on_inputs: Action | None = None,
    on_outputs: Action | None = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> Report:
    """Test that acting on `inputs`, a batch, and then applying `function` equals the reverse.

    An action is a function `(generator number, batch) -> batch`, or gives each generator, by name
    or in order, a function of a batch or a matrix that multiplies the last axis. Without
    `on_outputs` the test is one of invariance. Without `inputs` they are random words, on which
    the group acts from the left unless `on_inputs` says otherwise.
    """
    theory, seed = word_theory(theory), require_count("seed", seed, least=0)
    require_tolerance(tolerance)
    if on_inputs is None and inputs is not None:
        raise AlgebraError("`inputs` need an action", hint="Pass `on_inputs` as well.")
    random = Random(seed)
    square = _Square(
        function,
        _prepend if on_inputs is None else _as_step(on_inputs, theory, "on_inputs"),
        (lambda _, batch: batch)
        if on_outputs is None
        else _as_step(on_outputs, theory, "on_outputs"),
    )
    batch = _random_words(theory, random) if inputs is None else as_batch(inputs)
    if not isinstance(inputs, Tensor):
        batch = batch.to(device_of(function))
    with isolated(function, seed):
        law = _search(square, theory, batch, tolerance, random)
        separation = constancy(square.sides((), batch[:_BATCH])[0])
    return Report(name_of(function), theory.name, seed, (law,), separation)


@dataclass(frozen=True)
class _Square:
    function: Callable[[Tensor], Any]
    on_inputs: Step
    on_outputs: Step

    def sides(self, word: Letters, batch: Tensor) -> tuple[Tensor, Tensor]:
        """f(g.x) and g.f(x). A lone input is doubled, as `squeeze()` would trip on it."""
        count = len(batch)
        inputs = torch.cat([batch] * (2 if count == 1 else 1))
        outputs = self.function(inputs.clone())
        for generator in reversed(word):
            inputs = self.on_inputs(generator, inputs)
            outputs = self.on_outputs(generator, outputs)
        lhs, rhs = (as_outputs(side, max(count, 2)) for side in (self.function(inputs), outputs))
        if lhs.shape != rhs.shape:
            raise AlgebraError(
                f"f(g.x) has the shape {list(lhs.shape)}, and g.f(x) the shape {list(rhs.shape)}"
            )
        return lhs[:count], rhs[:count]

    def errors(self, word: Letters, batch: Tensor, floor: float) -> Tensor:
        lhs, rhs = self.sides(word, batch)
        finite = lhs.isfinite().reshape(len(lhs), -1).all(1)
        return rounding.relative_error(lhs, rhs, floor).where(finite, math.inf)


def _search(
    square: _Square, theory: Theory, inputs: Tensor, tolerance: float | None, random: Random
) -> LawResult:
    outputs = square.sides((), inputs[:_BATCH])[0]
    floor = float(rounding.magnitude(outputs).median())
    allowed = max(tolerance or 0.0, rounding.allowance(outputs.dtype, _STEPS))
    by_length: dict[int, list[Tensor]] = {}
    example = None
    for word in _words(theory, random):
        for batch in inputs.split(_BATCH):
            errors = square.errors(word, batch, floor)
            by_length.setdefault(len(word), []).append(errors)
            suspects = batch[errors.argsort(descending=True)[: int((errors > allowed).sum())]]
            if example is None and len(suspects):
                example = _counterexample(
                    square, theory, word, suspects[:_SUSPECTS], floor, allowed
                )
    measured = {length: torch.cat(parts) for length, parts in by_length.items()}
    error = max(float(errors.max()) for errors in measured.values())
    return LawResult(
        "equivariance",
        verdict_of(error, example is not None, tolerance),
        error,
        sum(map(len, measured.values())),
        tolerance=tolerance,
        counterexample=example,
        growth=tuple(
            GrowthPoint(length, float(errors.median()), float(errors.max()))
            for length, errors in measured.items()
        ),
        in_theory=False,
    )


def _counterexample(
    square: _Square, theory: Theory, word: Letters, suspects: Tensor, floor: float, allowed: float
) -> Counterexample | None:
    """The worst of the suspects, shrunk, unless rounding explains them all."""
    gaps = rounding.distance(*square.sides(word, suspects))
    errors = square.errors(word, suspects, floor)
    real = ~rounding.within_jitter(lambda: square.sides(word, suspects), gaps) | errors.isinf()
    if not real.any():
        return None
    error = float(errors[real][0])

    def fails(values: Values) -> bool:
        found = float(square.errors(word, values["x"], floor))
        same_kind = math.isfinite(found) == math.isfinite(error)
        return same_kind and found > allowed and found >= error / 100

    small = shrink_values({"x": suspects[real][:1]}, fails)["x"]
    lhs, rhs = square.sides(word, small)
    return Counterexample(
        f"the action of g = {format_word(word, theory)}",
        ("f(g.x)", "g.f(x)"),
        (lhs[0], rhs[0]),
        float(square.errors(word, small, floor)),
        assignment={"x": small[0].cpu()},
    )


def _words(theory: Theory, random: Random) -> Iterator[Letters]:
    """Inverses are left out: a map that commutes with an action commutes with its undoing."""
    generators = range(1, len(theory.generators) + 1)
    yield from ((generator,) for generator in generators)
    for length in _LENGTHS * _WORDS_PER_LENGTH:
        yield tuple(random.choices(generators, k=length))


def constancy(outputs: Tensor) -> Separation | None:
    spread = rounding.relative_error(outputs, outputs.roll(1, 0))
    if len(outputs) < 2 or spread.max() > rounding.allowance(outputs.dtype, 0):
        return None
    return Separation("the output is constant: every input gets the same one.", True, "constant")


def _as_step(action: Action, theory: Theory, name: str) -> Step:
    if callable(action):
        return action
    names = theory.generators
    if isinstance(action, Mapping):
        action = [action[each] for each in names] if set(action) == set(names) else ()
    if len(action) != len(names):
        raise AlgebraError(f"`{name}` needs one entry for each generator: {listing(names)}")
    entries = list(action)

    def step(generator: int, batch: Any) -> Any:
        entry = entries[generator - 1]
        if callable(entry):
            return entry(batch)
        batch = torch.as_tensor(batch)
        matrix = torch.as_tensor(entry, dtype=batch.dtype, device=batch.device)
        if matrix.ndim != 2 or matrix.shape[1] != batch.shape[-1]:
            raise AlgebraError(
                f"`{name}` gives {names[generator - 1]} the shape {list(matrix.shape)}, "
                f"which cannot act on the last axis of {list(batch.shape)}"
            )
        return batch @ matrix.T

    return step


def as_batch(inputs: Any) -> Tensor:
    try:
        batch = torch.as_tensor(inputs)
    except (TypeError, ValueError, RuntimeError) as error:
        raise AlgebraError(f"`inputs` must be an array of numbers: {error}") from None
    if batch.ndim == 0 or batch.numel() == 0:
        raise AlgebraError(f"`inputs` must be a batch [count, ...], not {list(batch.shape)}")
    return batch.detach()


def _random_words(theory: Theory, random: Random) -> Tensor:
    return torch.tensor([random.choices(theory.alphabet, k=8) for _ in range(_BATCH)])


def _prepend(generator: int, words: Tensor) -> Tensor:
    return torch.nn.functional.pad(words, (1, 0), value=generator)
