"""Values that meet the premises of a law, which random ones almost never do.

Random rows are first given ties, zeros and constants. A premise with a variable on one side is
then met by setting that variable, and any other by Gauss-Newton steps. Whatever was done to a row,
it counts only if the premises hold when they are evaluated.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from typing import Any, NamedTuple

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.assignments import Values, is_whole
from algebra_dsl.laws.claim import Sides
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.theory import Apply, Comparison, Equation, HornLaw, Law, Numeral, Variable
from algebra_dsl.theory.terms import subterms, variables_of

_RELATIONS = {"=": operator.eq, "<=": operator.le, "<": operator.lt}
_UNITS = 8
"""The units in the last place by which the sides of a solved equation may differ."""
_CLEARLY_APART = 1024
"""Those by which computed sides must differ to count as unequal."""
_MOST_SOLVED_ENTRIES = 1024
_REACH = 2
"""How far beyond its samples and the law's numbers a variable may be moved, as a factor."""


def probe(law: HornLaw, comparisons: Sequence[Comparison]) -> Law:
    """Has the terms of `comparisons` as its sides, to evaluate and sample by. It claims nothing."""
    pairs = (
        [
            other if isinstance(side, Numeral) else side
            for side, other in permutations((x.left, x.right))
        ]
        for x in comparisons
    )
    return Law(law.name, tuple(Equation(*pair) for pair in pairs), law.variables)


def compared(
    algebra: Interpretation[Any], law: HornLaw, comparisons: Sequence[Comparison], values: Values
) -> list[tuple[Tensor, Tensor]]:
    """Both sides of each comparison, `[rows, ...]`."""
    count, found = count_of(values), []
    for each, pair in zip(comparisons, algebra.sides(probe(law, comparisons), values), strict=True):
        if each.is_order and pair[0].is_complex():
            raise AlgebraError(f"`{law.name}` compares complex numbers, which have no order")
        left, right = (
            _filled(side, term.value) if isinstance(term, Numeral) else side
            for term, side in zip((each.left, each.right), pair, strict=True)
        )
        found.append((left.expand(count, *left.shape[1:]), right.expand(count, *right.shape[1:])))
    return found


def count_of(values: Values) -> int:
    return max(map(len, values.values()), default=1)


class Solved(NamedTuple):
    values: Values
    shaken: Callable[[Tensor | None], Values]
    """The values that solve the premises if their errors change by this, in units of rounding.

    Given None, the values themselves, with the gradient that keeps them solutions.
    """
    entries: int


class Premises:
    """Those of one clause. `pools` has the latents of each variable, whose range is not left."""

    def __init__(
        self,
        algebra: Interpretation[Any],
        law: HornLaw,
        premises: Sequence[Comparison],
        pools: Mapping[str, Tensor],
    ) -> None:
        self._algebra, self._law, self._pools = algebra, law, pools
        self._premises = _with_equations(premises)
        self.obstacle: str | None = None
        """Why `solve` could not be used."""
        self._sorts = {variable.name: variable.sort for variable in law.variables}
        self._solved = [each for each in self._premises if each.sign != "!="]
        self.needs_solving = any(not _settable(each) for each in self._solved)

    @torch.no_grad()
    def hold(self, values: Values, signs: Sequence[str] = ("=", "<=", "<", "!=")) -> Tensor:
        """For each row, as computed and with no allowance for rounding."""
        met = torch.ones(count_of(values), dtype=torch.bool, device="cpu")
        premises = [each for each in self._premises if each.sign in signs]
        for each, (u, v) in zip(premises, self._sides(premises, values), strict=True):
            entries = _apart(u, v) if each.sign == "!=" else _RELATIONS[each.sign](u, v)
            rows = entries.reshape(len(met), -1)
            met &= (rows.any(1) if each.sign == "!=" else rows.all(1)).cpu()
        return met

    @torch.no_grad()
    def constructed(self, values: Values, rng: torch.Generator | None) -> Values:
        """As many rows, many of which meet the premises or are worth solving them from."""
        found = self._twisted({name: each.detach() for name, each in values.items()}, rng)
        settable = [each for each in self._solved if _settable(each)]
        for _ in settable:  # A later one may undo an earlier one, as in sorting.
            for each in settable:
                found = self._set(each, found, rng)
        return found

    def solve(self, values: Values, most_rows: int, steps: int) -> Solved | None:
        """Those rows that the steps bring within rounding of the premises.

        `most_rows` limits the batch of a call, in which each row stands once for every entry.
        """
        names = [name for name in values if self._is_continuous(name, values)]
        with torch.no_grad():
            entries = sum(u[0].numel() for u, _ in self._sides(self._solved, values))
        if entries > _MOST_SOLVED_ENTRIES:
            self.obstacle = f"it compares more than {_MOST_SOLVED_ENTRIES:,} numbers"
        if not names or self.obstacle:
            return None
        boxes = {name: self._box(name, values) for name in names}
        values = {name: each[: max(2, most_rows // entries)] for name, each in values.items()}
        for step in range(steps + 1):
            if (linear := self._linearized(values, names, entries)) is None:
                self.obstacle = "the operations have no gradients"
                return None
            errors, jacobian, units, unit = linear
            is_met = (errors.abs() <= 1).all(1)
            if is_met.all() or step == steps:
                break
            left = errors.masked_fill(is_met[:, None], 0)[..., None]
            moved = _moved(values, names, -_inverse(jacobian, _UNITS * unit) @ left)
            values = moved | {name: _within(moved[name], *boxes[name]) for name in names}
        rows = (is_met & self.hold(values, ("<=", "<", "!="))).nonzero().flatten()
        values = {name: each[rows] for name, each in values.items()}
        # A direction this flat is one that the operations ignore, as softmax does a shift.
        inverse = _inverse(jacobian[rows], unit**0.5 / 3)

        def shaken(change: Tensor | None) -> Values:
            if change is None:
                gaps = _gaps(self._sides(self._solved, values)).cpu().double()
                change = (gaps.detach() - gaps) / units[rows]
            return _moved(values, names, inverse @ change[..., None])

        return Solved(values, shaken, entries) if len(rows) else None

    def _sides(self, premises: Sequence[Comparison], values: Values) -> list[tuple[Tensor, Tensor]]:
        return compared(self._algebra, self._law, premises, values) if premises else []

    def _is_continuous(self, name: str, values: Values) -> bool:
        """Whole numbers may be all that an operation takes, so they are only ever copied."""
        pool = self._pools.get(name, values[name])
        return pool.is_floating_point() and not is_whole(pool[:64])

    def _box(self, name: str, values: Values) -> tuple[Tensor, Tensor]:
        if name in self._pools:
            return self._pools[name].detach().aminmax(dim=0)
        numbers = (
            x for term in self._law.terms() for x in subterms(term) if isinstance(x, Numeral)
        )
        largest = max((abs(float(each.value)) for each in numbers), default=0)
        reach = _REACH * values[name].abs().max().clamp(min=largest)
        return -reach, reach

    def _twisted(self, values: dict[str, Tensor], rng: torch.Generator | None) -> Values:
        count = count_of(values)

        def chance(shape: Sequence[int], share: Any, like: Tensor) -> Tensor:
            return (torch.rand(*shape, generator=rng, device="cpu") < share).to(like.device)

        def some_entries(name: str, share_of_rows: float) -> Tensor:
            like = values[name]
            rows = (count, *[1] * (like.ndim - 1))
            chosen = chance(rows, share_of_rows, like)
            if not self._is_continuous(name, values):
                return chosen
            # All, half, a few, or all but a few: a fault may lie along a single coordinate.
            few = min(0.5, 1.5 / like[0].numel())
            shares = torch.tensor([1, 0.5, few, 1 - few, 1 - few], device="cpu")
            drawn = torch.randint(len(shares), rows, generator=rng, device="cpu")
            return chosen & chance(like.shape, shares[drawn], like)

        for name in values:
            others = [x for x in values if x != name and self._sorts[x] == self._sorts[name]]
            for special in self._special_values(name, values):
                values[name] = special.where(some_entries(name, 0.12), values[name])
            for other in (each for each in others if values[each].shape == values[name].shape):
                source = values[other].to(values[name])
                if self._is_continuous(name, values):
                    near = source.lerp(values[name], 0.1)
                    values[name] = near.where(some_entries(name, 0.1 / len(others)), values[name])
                values[name] = source.where(some_entries(name, 0.25 / len(others)), values[name])
        return values

    def _special_values(self, name: str, values: Values) -> list[Tensor]:
        """Zero and the theory's constants, as near as the range of the latents allows."""
        like, theory = values[name], self._algebra.theory
        if not self._is_continuous(name, values):
            return []
        found = [torch.zeros_like(like[:1])]
        for each in theory.operations:
            if not each.arity and each.result == self._sorts[name]:
                constant = self._algebra.evaluate(Apply(each.name), {})
                if isinstance(constant, Tensor) and constant.shape[1:] in ((), like.shape[1:]):
                    found.append(constant.to(like).nan_to_num(0, 0, 0).expand_as(like[:1]))
        return [each.clamp(*self._box(name, values)) for each in found]

    def _set(self, premise: Comparison, values: Values, rng: torch.Generator | None) -> Values:
        names = _settable(premise)
        ((left, right),) = self._sides([premise], values)
        is_right = isinstance(premise.right, Variable) and premise.right.name == names[-1]
        name, old = names[-1], values[names[-1]]
        if left.numel() != old.numel() or not self._is_continuous(name, values):
            return values
        left, right = (side.reshape(old.shape).to(old) for side in (left, right))
        if premise.sign == "=":
            return {**values, name: left if is_right else right}
        if len(names) == 2:
            return {**values, names[0]: left.minimum(right), name: left.maximum(right)}
        # Mirrored in the bound, and drawn towards it by a random share.
        rows = (len(old), *[1] * (old.ndim - 1))
        excess = (left - right) * torch.rand(rows, generator=rng, device="cpu").to(old)
        new = left + excess if is_right else right - excess
        new = new.clamp(*self._box(name, values)) if name in self._pools else new
        return {**values, name: new.where(left > right, old)}

    def _linearized(
        self, values: Values, names: Sequence[str], entries: int
    ) -> tuple[Tensor, Tensor, Tensor, float] | None:
        """The errors and their Jacobian in units of rounding, those units, and the dtype's own."""
        count = count_of(values)
        with torch.inference_mode(False), torch.enable_grad(), suppress(AlgebraError, RuntimeError):
            copies = {x: each.repeat_interleave(entries, 0).clone() for x, each in values.items()}
            free = [copies[name].requires_grad_() for name in names]
            sides = self._sides(self._solved, copies)
            gaps = _gaps(sides)
            own = gaps.view(count, entries, entries).diagonal(dim1=1, dim2=2)
            slopes = torch.autograd.grad(own.sum(), free, allow_unused=True, materialize_grads=True)
            jacobian = _rows(slopes, count * entries).view(count, entries, -1).nan_to_num(0, 0, 0)
            sizes = _rows([u.abs().maximum(v.abs())[::entries] for u, v in sides], count)
            point = _rows([values[name] for name in names], count)
            unit = torch.finfo(gaps.dtype).eps
            units = _UNITS * unit * (sizes + (jacobian.abs() @ point.abs()[..., None])[..., 0])
            units = units.nan_to_num(0, 0).clamp(min=1e-150)
            errors = (_rows([own], count) / units).nan_to_num(math.inf, math.inf, -math.inf)
            flags = [
                [x.is_order] * u[0].numel() for x, (u, _) in zip(self._solved, sides, strict=True)
            ]
            is_order = torch.tensor([flag for each in flags for flag in each], device="cpu")
            # An inequality is aimed a little past its bound, and left alone once it is met.
            errors = errors.where(~is_order, (1.25 * errors + 4).where(errors > -1, 0))
            jacobian = (jacobian / units[..., None]).masked_fill(
                (is_order & (errors == 0))[..., None], 0
            )
            return errors, jacobian, units, unit
        return None  # The functions have no gradients.


def _inverse(jacobian: Tensor, flat: float) -> Tensor:
    """The shortest step that changes each error, leaving out directions flatter than `flat`."""
    lengths = jacobian.norm(dim=2).clamp(min=1e-150)
    directions = jacobian / lengths[..., None]
    normal = directions @ directions.mT
    normal.diagonal(dim1=1, dim2=2).add_(max(flat, 1e-7) ** 2)
    return torch.linalg.solve(normal, directions).mT / lengths[:, None]


def _with_equations(premises: Sequence[Comparison]) -> list[Comparison]:
    """`u <= v` and `v <= u` leave no room between them to aim at."""
    found: list[Comparison] = []
    for each in premises:
        if each.sign == "<=" and (opposite := Comparison(each.right, "<=", each.left)) in found:
            found.remove(opposite)
            each = Comparison(each.left, "=", each.right)
        found.append(each)
    return found


def _settable(premise: Comparison) -> list[str]:
    """The variables that make up one side, and do not occur in the other."""
    sides = permutations((premise.left, premise.right))
    return [
        x.name
        for x, other in sides
        if isinstance(x, Variable) and x.name not in variables_of(other)
    ]


def _filled(like: Tensor, value: Any) -> Tensor:
    dtype = like.dtype if like.is_floating_point() or value.denominator == 1 else torch.float32
    return torch.full_like(like, float(value), dtype=dtype)


def _apart(left: Tensor, right: Tensor) -> Tensor:
    if not left.is_floating_point():
        return left != right
    unit = min(_CLEARLY_APART * torch.finfo(left.dtype).eps, 0.05)
    gaps = (left - right).abs()
    is_close = gaps <= unit * left.abs().minimum(right.abs())
    return (gaps > 0) & ~(is_close & (gaps != gaps.round()))


def _gaps(sides: Sides) -> Tensor:
    return torch.cat([(u - v).reshape(len(u), -1) for u, v in sides], 1)


def _rows(parts: Sequence[Tensor], count: int) -> Tensor:
    return torch.cat([each.detach().reshape(count, -1).cpu().double() for each in parts], 1)


def _moved(values: Values, names: Sequence[str], steps: Tensor) -> dict[str, Tensor]:
    parts = steps[..., 0].nan_to_num(0, 0, 0).split([values[x][0].numel() for x in names], 1)
    return {**values} | {
        name: values[name]
        + part.to(values[name].dtype).to(values[name].device).view_as(values[name])
        for name, part in zip(names, parts, strict=True)
    }


def _within(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """An entry on its way to zero would never arrive."""
    is_zero = values.abs() < torch.finfo(values.dtype).eps * high.maximum(-low)
    return values.masked_fill(is_zero, 0).clamp(low, high)
