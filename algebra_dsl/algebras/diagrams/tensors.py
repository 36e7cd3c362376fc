"""`tensors(dim)`: a diagram with m wires in and n out is a matrix `[dim^m, dim^n]`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.pinning import PinnableWeights, WeightPin
from algebra_dsl.algebras.shared.word_algebra import fixed_verdict
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, Span, listing
from algebra_dsl.laws.generators import batched_differences
from algebra_dsl.laws.interpretation import Verdict, law_sizes
from algebra_dsl.limits import MAX_DIAGRAM_ENTRIES, MAX_MATRIX_SIZE, limit_weights
from algebra_dsl.nn.modes import untraced
from algebra_dsl.syntax import parse_term
from algebra_dsl.theory import AnyLaw, Apply, Law, Term, Variable
from algebra_dsl.theory.diagrams import DiagramOperations
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.terms import subterms, transformed, variables_of

_MOST_SAMPLED_ENTRIES = 4096
_MOST_JACOBIAN_ENTRIES = 50_000_000
_SCALES = (1.0, None, 2.0, None)
_ZERO, _PLAIN, _WELL_CONDITIONED, _TAME = 1e-4, 0.05, 0.02, 30


class Tensors(PinnableWeights, Algebra[Tensor]):
    """Every operation without arguments is a learned box, but for the plain wire and numbers."""

    def __init__(self, diagrams: DiagramOperations, dim: int) -> None:
        super().__init__(diagrams.theory)
        self.diagrams, self.dim, self.feature_size = diagrams, dim, dim
        self.shapes = {
            name: self._rows_and_columns(Apply(name))
            for name, role in diagrams.roles.items()
            if role == "box"
        }
        self.boxes = nn.ParameterList(_random(shape) for shape in self.shapes.values())
        self.weight_pin = WeightPin()
        self.pin_through(self.weight_pin)

    def matrices(self) -> dict[str, Tensor]:
        """The matrix of each box."""
        return dict(
            zip(self.shapes, self.weight_pin(*self.boxes) if self.shapes else (), strict=True)
        )

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        role = self.diagrams.roles[operation]
        if role == "box":
            return self.matrices()[operation][None].clone()  # FSDP frees the weights themselves.
        if role in ("wire", "number"):
            return self._fixed(operation, self.anchor)[None]
        first, second = arguments[:: -1 if role == "after" else 1]
        if role == "beside":
            _require_room(first.shape[-2:].numel() * second.shape[-2:].numel(), None)
            pairs = first[..., :, None, :, None] * second[..., None, :, None, :]
            return pairs.flatten(-4, -3).flatten(-2)
        if first.shape[-1] != second.shape[-2]:
            shapes = listing(str(list(each.shape[-2:])) for each in arguments)
            raise AlgebraError(f"`{operation}` cannot join matrices of the shapes {shapes}")
        _require_room(first.shape[-2] * second.shape[-1], None)
        return first @ second

    def element(self, value: Any) -> Tensor:
        matrices = self.floats(value)
        powers = {self.dim**count for count in range(MAX_DIAGRAM_ENTRIES.bit_length())}
        if matrices.ndim not in (2, 3) or not {*matrices.shape[-2:]} <= powers:
            raise AlgebraError(
                f"a diagram is a matrix [{self.dim}^m, {self.dim}^n], or a batch of them, "
                f"not {list(matrices.shape)}"
            )
        return matrices if matrices.ndim == 3 else matrices[None]

    def value_of(self, term: str | Term, values: Mapping[str, Any]) -> Tensor:
        """One matrix, unless a variable is given a batch of them."""
        if isinstance(term, str):
            term = untraced(parse_term)(term, self.theory, values)
        result = super().value_of(term, values)
        return (
            result
            if any(self.floats(values[x]).ndim == 3 for x in variables_of(term))
            else result[0]
        )

    def prepare(self, inputs: Any) -> Tensor:
        raise AlgebraError(
            "a model of diagrams takes no inputs",
            hint="`model.evaluate(term)` gives a matrix, and `ad.fit(model)` solves the laws.",
        )

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        rows, columns = (self.dim**extent for extent in extents)
        return torch.randn(count, rows, columns, generator=rng, device="cpu") * rows**-0.5

    def random_values(
        self, law: Law, count: int, rng: torch.Generator | None, sizes: Mapping[str, int] | None
    ) -> dict[str, Tensor]:
        """Each wire multiplies the cost, so sizes are cut down, as far as to 0."""
        drawn = torch.randint(1, 3, (len(law_sizes(law)),), generator=rng, device="cpu").tolist()
        cut = dict(sizes or zip(law_sizes(law), drawn, strict=True))
        while any(cut.values()) and self.entries_of(law, cut) > _MOST_SAMPLED_ENTRIES:
            smaller = cut | {(name := max(cut, key=cut.__getitem__)): cut[name] - 1}
            if any(x.value(smaller) < 0 for each in law.variables for x in each.sort.extents):
                break
            cut = smaller
        return super().random_values(law, count, rng, cut)

    def entries_of(self, law: AnyLaw, sizes: Mapping[str, int]) -> int:
        """Of the largest matrix that `law` needs."""
        extents = {each.name: each.sort.extents for each in law.variables}
        shapes = {name: (m.value(sizes), n.value(sizes)) for name, (m, n) in extents.items()}
        return self.dim ** max(self.diagrams.shape(side, shapes)[2] for side in law.terms())

    def verdict(self, law: Law) -> Verdict:
        if self.diagrams.holds_freely(law):
            return Verdict(True, "its sides are the same diagram, drawn in two ways")
        if not self._is_linear(law):
            return Verdict(None, "it depends on the boxes, and no finite test covers its variables")
        if self.decides(law) and not self.pinned:
            return Verdict(None, "the boxes are learned, and nothing makes them satisfy it")
        parts = self.weight_pin(*self.boxes, exact=True) if self.shapes else []
        constants = torch.cat([torch.zeros(0).double(), *(each.flatten() for each in parts)])
        residuals = [
            torch.where((u == v).all(), 0, (u - v).abs().max() / u.abs().maximum(v.abs()).max())
            for u, v in self._instances(law, constants[None])
        ]
        return fixed_verdict(float(torch.stack(residuals).nan_to_num(math.inf, math.inf).max()))

    def decides(self, law: Law) -> bool:
        return any(any(self._uses(side)) for side in law.terms()) and self._is_linear(law)

    def _is_linear(self, law: Law) -> bool:
        """A law that is linear in each variable holds everywhere if it holds on a basis."""
        uses = [
            Counter(x for x in subterms(side) if isinstance(x, Variable)) for side in law.terms()
        ]
        if (
            law_sizes(law)
            or uses[::2] != uses[1::2]
            or any(max(x.values(), default=1) > 1 for x in uses)
        ):
            return False
        wires = sum(extent.constant for each in law.variables for extent in each.sort.extents)
        return self.dim**wires * self.entries_of(law, {}) <= MAX_DIAGRAM_ENTRIES

    def law_errors(self, constants: Tensor) -> Tensor:
        return self._errors(constants[None])[0]

    def law_jacobian(self, constants: Tensor) -> Tensor:
        errors = len(self.law_errors(constants))
        widest = max([errors, *(self.entries_of(law, {}) for law in self._solved)])
        if errors * len(constants) > _MOST_JACOBIAN_ENTRIES:
            message = f"{errors:,} equations in {len(constants):,} unknowns are too many to solve"
            raise AlgebraError(message, hint="Use a smaller `dim`.")
        step = max(1, MAX_DIAGRAM_ENTRIES // widest)
        return batched_differences(
            lambda x: torch.cat([*map(self._errors, x.split(step))]), constants
        )

    def starts(self, rng: np.random.Generator) -> Iterator[Tensor]:
        """Random boxes, and by turns orthogonal ones, which lie far from the singular solutions."""
        for scale in cycle(_SCALES):
            boxes = [rng.normal(size=shape) * max(shape) ** -0.5 for shape in self.shapes.values()]
            if scale is None:
                boxes = [
                    np.matmul(*np.linalg.svd(each, full_matrices=False)[::2]) for each in boxes
                ]
            yield (scale or 1) * torch.from_numpy(np.concatenate([each.ravel() for each in boxes]))

    def merit(self) -> tuple[float, ...]:
        """Boxes should be of moderate size and full rank, and more than wires that may cross."""
        matrices = [each.detach().cpu().double() for each in self.matrices().values()]
        spectra = [torch.linalg.svdvals(each) for each in matrices]
        is_tame = all(1 / _TAME < each[0] < _TAME for each in spectra)
        telling = sum(not self._is_plain(each, crossed=True) for each in matrices)
        ranks = sum(int((each > _WELL_CONDITIONED * each[0]).sum()) for each in spectra)
        is_best = is_tame and telling == len(matrices) and ranks == sum(map(len, spectra))
        return (
            is_best,
            is_tame,
            telling,
            ranks,
            min(float(x[-1] / x[0].clamp(min=1e-300)) for x in spectra),
        )

    def triviality(self) -> str | None:
        matrices = [each.detach().cpu().double() for each in self.matrices().values()]
        if matrices and all(each.abs().max() < _ZERO for each in matrices):
            return "every box is zero"
        if matrices and all(
            x.abs().max() < _ZERO or self._is_plain(x, crossed=False) for x in matrices
        ):
            return "every box is a multiple of plain wires"
        return None

    def describe(self) -> dict[str, Any]:
        shapes = {name: list(shape) for name, shape in self.shapes.items()}
        return {"dim": self.dim, "boxes": shapes, "polished": self.pinned}

    def _is_plain(self, matrix: Tensor, crossed: bool) -> bool:
        size = len(matrix)
        if size != matrix.shape[1] or size == 1:
            return False
        forms = [torch.eye(size, dtype=matrix.dtype, device="cpu")]
        if crossed and size == self.dim**2:
            forms.append(forms[0].view(self.dim, self.dim, size).transpose(0, 1).flatten(0, 1))
        gaps = (matrix - form * (matrix * form).sum() / size for form in forms)
        return any(gap.norm() <= (_PLAIN if crossed else _ZERO) * matrix.norm() for gap in gaps)

    def _fixed(self, name: str, like: Tensor) -> Tensor:
        is_number = self.diagrams.roles[name] == "number"
        factor = float(str(self.theory.operation(name).symbol)) if is_number else 1
        size = self._rows_and_columns(Apply(name))[0]
        return factor * torch.eye(size, dtype=like.dtype, device=like.device)

    def _rows_and_columns(self, box: Term) -> tuple[int, int]:
        ins, outs, _ = self.diagrams.shape(box, {})
        return self.dim**ins, self.dim**outs

    @cached_property
    def _solved(self) -> list[Law]:
        return [law for law in self.open_laws() if not self.diagrams.holds_freely(law)]

    @cached_property
    def _free_scales(self) -> Tensor:
        """Projects the logarithms of the boxes' sizes onto the changes that no law notices."""
        uses = np.array([self._uses(side) for law in self._solved for side in law.terms()])
        degrees = (uses[::2] - uses[1::2]).reshape(-1, len(self.shapes))
        return torch.from_numpy(np.eye(len(self.shapes)) - np.linalg.pinv(degrees) @ degrees)

    def _uses(self, term: Term) -> list[int]:
        parts = Counter(part.operation for part in subterms(term) if isinstance(part, Apply))
        return [parts[name] for name in self.shapes]

    def _errors(self, constants: Tensor) -> Tensor:
        """`[copies, errors]`, for `[copies, constants]`.

        Boxes get unit size as far as the laws let them, so that shrinking them gains nothing.
        """
        parts = constants.split([m * n for m, n in self.shapes.values()], 1)
        logs = torch.stack([each.norm(dim=1).clamp(min=1e-100).log() for each in parts], 1)
        scales = (-logs @ self._free_scales.to(logs.dtype)).exp().split(1, 1)
        constants = torch.cat([*map(torch.mul, parts, scales)], 1)
        gaps = (u - v for law in self._solved for u, v in self._instances(law, constants))
        rows = [each.expand(len(constants), -1, -1, -1).flatten(1) for each in gaps]
        return torch.cat([constants.new_zeros(len(constants), 1), *rows], 1)

    def _instances(self, law: Law, constants: Tensor) -> Sequence[tuple[Tensor, Tensor]]:
        """The sides `[copies, cases, rows, columns]`, as the variables run through a basis."""
        parts = constants.split([m * n for m, n in self.shapes.values()], 1) if self.shapes else ()
        boxes = {
            x: part.view(-1, 1, *shape)
            for (x, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
        for name, role in self.diagrams.roles.items():
            if role in ("wire", "number"):
                boxes[name] = self._fixed(name, constants)[None, None]
        values = {f"{name}()": each for name, each in boxes.items()}
        shapes = [
            [self.dim**extent.constant for extent in each.sort.extents] for each in law.variables
        ]
        places = np.indices([m * n for m, n in shapes]).reshape(len(shapes), -1) if shapes else ()
        for variable, (m, n), chosen in zip(law.variables, shapes, places, strict=True):
            basis = nn.functional.one_hot(torch.from_numpy(chosen), m * n).to(constants.dtype)
            values[variable.name] = basis.view(1, -1, m, n)
        sides = [self.evaluate(transformed(side, _box_as_variable), values) for side in law.terms()]
        return list(zip(sides[::2], sides[1::2], strict=True))


def _box_as_variable(term: Term) -> Term:
    if isinstance(term, Apply) and not term.arguments:
        return Variable(f"{term.operation}()")
    return term


def _random(shape: tuple[int, int]) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * max(shape) ** -0.5)


def _require_room(entries: int, span: Span | None) -> None:
    if entries > MAX_DIAGRAM_ENTRIES:
        raise AlgebraError(
            f"this needs a matrix of more entries than the limit of {MAX_DIAGRAM_ENTRIES:,}",
            span,
            "Use a smaller `dim`, or fewer wires side by side.",
        )


def build(call: Call, context: Context) -> Tensors:
    theory = context.theory
    dim = Arguments(call, *parameters_of(call, theory)).integer("dim", most=MAX_MATRIX_SIZE)
    if (diagrams := DiagramOperations.of(theory)) is None:
        message = f"`{call.name}` needs one sort with two extents, and {theory.name} has others"
        raise AlgebraError(message, call.span, "Begin with `theory Name extends Monoidal`.")
    most = math.log(MAX_DIAGRAM_ENTRIES, max(dim, 2))
    for operation in theory.operations:
        if operation.name not in diagrams.roles:
            raise AlgebraError(
                f"`{call.name}` has no meaning for `{operation.name}`",
                call.span,
                "It composes diagrams, sets them side by side, and learns those without arguments.",
            )
        if not operation.arity:
            wires = diagrams.shape(Apply(operation.name), {})[2]
            _require_room(max(dim, 2) ** min(wires, int(most) + 1), operation.span)
            limit_weights(dim**wires, call.span)
    algebra = Tensors(diagrams, dim)
    for law in theory.laws:
        shapes = {
            x.name: (x.sort.extents[0].constant, x.sort.extents[1].constant) for x in law.variables
        }
        wires = max(diagrams.shape(side, shapes)[2] for side in law.terms())
        _require_room(max(dim, 2) ** min(wires, int(most) + 1), law.span)
    return algebra
