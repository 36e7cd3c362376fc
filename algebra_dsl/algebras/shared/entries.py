"""The matrices of a model block as a module: given by formulas in scalars, or wholly learned."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.formulas import FormulaReader, Formulas, exact_values
from algebra_dsl.algebras.shared.literals import Literals, as_array, as_number
from algebra_dsl.algebras.shared.pinning import WeightPin
from algebra_dsl.algebras.shared.scalars import Scalar, at_start, read_scalars
from algebra_dsl.algebras.shared.word_algebra import fixed_verdict
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.kernels.exportable import widened
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import MAX_EXACT_SIZE
from algebra_dsl.nn.complex_numbers import as_pairs, complex_dtype, from_pairs
from algebra_dsl.representations.exactness import RelationTest
from algebra_dsl.representations.formulas.fields import RationalFunctions, TooLarge
from algebra_dsl.representations.formulas.relations import proves
from algebra_dsl.theory.models import Call, Expression, Name, parts_of
from algebra_dsl.theory.polynomials import AnyRelation

Spread = Callable[[np.ndarray], Sequence[np.ndarray]]
"""From the given matrices, of floats or of formulas, to the matrix of each generator."""

_WORTH_A_PROOF = 1e-6
"""A law that misses by more than this at one point is not expanded."""


class Entries(nn.Module):
    """Called without arguments, it gives `[matrices, channels, size, size]` in double precision."""

    size: int
    channels: int
    is_complex: bool
    invertible: bool

    def __init__(self) -> None:
        super().__init__()
        self.weight_pin = WeightPin()

    @property
    def pinned(self) -> bool:
        return self.weight_pin.table is not None

    def scalars(self) -> dict[str, Tensor]:
        return {}

    def pinned_matrices(self) -> np.ndarray:
        """`[channels, matrices, size, size]`, in the full precision of the pinned weights."""
        raise NotImplementedError

    def verdict(self, equations: tuple[AnyRelation, ...], spread: Spread = list) -> Verdict:
        if not self.pinned:
            return Verdict(None, "the entries are learned, and nothing makes them satisfy it")
        return fixed_verdict(
            max(self._residual(each, equations, spread) for each in self.pinned_matrices())
        )

    def describe(self) -> dict[str, Any]:
        scalars = {
            name: [f"{value:.6g}" for value in values.tolist()]
            for name, values in self.scalars().items()
        }
        return {"complex": self.is_complex} | {
            f"scalar {name}": each for name, each in scalars.items()
        }

    @torch.no_grad()
    def diagnose(self) -> tuple[str, str] | None:
        matrices, mend = self(), "Give `start=`, away from the values where that happens."
        if not matrices.isfinite().all():
            return "an entry is not a finite number at these values of the scalars", mend
        if self.invertible and (torch.linalg.slogdet(matrices).sign == 0).any():
            return "a matrix has no inverse at these values of the scalars", mend
        return None

    def _residual(
        self, given: np.ndarray, equations: Sequence[AnyRelation], spread: Spread
    ) -> float:
        return RelationTest(np.array(spread(given)), self.invertible).worst(equations)


class LearnedEntries(Entries):
    def __init__(self, start: Tensor, invertible: bool) -> None:
        super().__init__()
        _, self.channels, _, self.size = start.shape
        self.is_complex, self.invertible = start.is_complex(), invertible
        self.values = nn.Parameter(as_pairs(start).to(torch.get_default_dtype()).clone())

    def forward(self) -> Tensor:
        # FSDP frees the weights when this returns.
        return self._matrices(*self.weight_pin(self.values.clone()))

    def pinned_matrices(self) -> np.ndarray:
        return self._matrices(*self.weight_pin(self.values, exact=True)).transpose(0, 1).numpy()

    def _matrices(self, values: Tensor) -> Tensor:
        return from_pairs(widened(values)) if self.is_complex else widened(values)


class GivenEntries(Entries):
    """`formulas` is `[matrices, size, size]`, and its symbols are the keys of `scalars`.

    Those are all learned or all fixed. A complex one is stored as pairs of real numbers.
    """

    anchor: Tensor

    def __init__(self, formulas: np.ndarray, scalars: dict[str, Scalar], invertible: bool) -> None:
        super().__init__()
        self.formulas, self.names, self.invertible = formulas, list(scalars), invertible
        self.size, self.evaluate = formulas.shape[-1], Formulas(formulas, self.names)
        self.channels = max((len(each.start) for each in scalars.values()), default=1)
        self.fixed = [each.start.item() for each in scalars.values() if not each.learned]
        starts = [torch.from_numpy(each.start) for each in scalars.values() if each.learned]
        self.learned = nn.ParameterList(as_pairs(x).to(torch.get_default_dtype()) for x in starts)
        self.complex_scalars = any(np.iscomplexobj(each.start) for each in scalars.values())
        self.register_buffer("anchor", torch.empty(0), persistent=False)
        self.is_complex = self.complex_scalars or self.evaluate.is_complex
        if not self.is_complex and self.fixed and not self().isfinite().all():
            self.is_complex = self.complex_scalars = True  # A root of a negative number.
        self._verdicts: dict[tuple[AnyRelation, ...], Verdict] = {}

    def forward(self, evaluated: bool = True) -> Tensor:
        scalars = self._stacked()
        return self.evaluate(scalars).movedim(-1, 1) if evaluated else scalars

    def wide_scalars(self) -> Tensor:
        """`[names, channels]`, in double precision. It is a call, so that hooks are run."""
        return self(evaluated=False)

    def _stacked(self, exact: bool = False) -> Tensor:
        like = widened(self.anchor)
        dtype = torch.complex128 if self.complex_scalars else torch.float64
        if not self.learned:
            return torch.tensor(self.fixed, dtype=dtype, device=like.device).view(-1, 1)
        weights = self.weight_pin(*self.learned, exact=exact)
        rows = [from_pairs(widened(x)) if x.ndim == 2 else widened(x) for x in weights]
        return torch.stack([row.to(dtype).expand(self.channels) for row in rows])

    def scalars(self) -> dict[str, Tensor]:
        dtype = complex_dtype(self.anchor.dtype) if self.complex_scalars else self.anchor.dtype
        return dict(zip(self.names, self.wide_scalars().to(dtype), strict=True))

    def pinned_matrices(self) -> np.ndarray:
        return self.evaluate(self._stacked(exact=True)).movedim(-1, 0).numpy()

    def at_fixed_values(self) -> np.ndarray:
        return self._at(self.fixed)

    def at_random_values(self) -> np.ndarray:
        rng = np.random.default_rng(0)
        return self._at(np.exp(rng.uniform(0.1, 0.3, (len(self.names), 2)) @ [1, 2j]).tolist())

    def verdict(self, equations: tuple[AnyRelation, ...], spread: Spread = list) -> Verdict:
        """Whether `equations` hold for all values of the scalars, or else for the fixed ones."""
        if equations not in self._verdicts:
            self._verdicts[equations] = self._decide(equations, spread)
        known = self._verdicts[equations]
        return super().verdict(equations, spread) if self.pinned and not known.holds else known

    def proof(self, equations: tuple[AnyRelation, ...], spread: Spread) -> Verdict:
        """Whether `equations` hold for all values of the scalars, fixed ones too."""
        names = listing(self.names) if "@" not in "".join(self.names) else "the scalars"
        if self._residual(self.at_random_values(), equations, spread) > _WORTH_A_PROOF:
            return Verdict(None, f"it does not hold for all values of {names}")
        field = RationalFunctions(self.formulas.flat)
        try:
            if proves(field, spread(field.array(self.formulas)), equations):
                return Verdict(True, f"proved symbolically for all values of {names}")
        except TooLarge:
            return Verdict(None, "its sides are too large to expand, so it is not proved")
        return Verdict(None, f"it could not be proved for all values of {names}")

    def _decide(self, equations: tuple[AnyRelation, ...], spread: Spread) -> Verdict:
        if self.names and ((proof := self.proof(equations, spread)).holds or self.learned):
            return proof
        return fixed_verdict(self._residual(self.at_fixed_values(), equations, spread))

    def _at(self, values: Sequence[complex]) -> np.ndarray:
        scalars = torch.tensor(values, dtype=torch.complex128, device="cpu")
        return self.evaluate(scalars.view(-1, 1))[..., 0].numpy()


def read_entries(
    call: Call,
    written: Mapping[str, Expression],
    read: Callable[[Literals], np.ndarray],
    context: Context,
) -> GivenEntries:
    """`read` gives the matrices of `call`, and `written` holds the scalars that they use."""
    noted = context.remember(
        f"bound@{context.place(call)}", lambda: _bound_in(call, context.bindings)
    )
    bindings = {**context.bindings, **{name: _restored(*parts) for name, parts in noted.items()}}
    scalars = read_scalars(written, bindings)
    # In floats first, which finds every slip before sympy spends time on it.
    if read(at_start(scalars, bindings)).shape[-1] > MAX_EXACT_SIZE:
        raise AlgebraError(f"a matrix with scalars in it has at most {MAX_EXACT_SIZE} rows")
    free = {name: each for name, each in scalars.items() if each.learned} or scalars
    values = exact_values({name: written[name] for name in scalars if name not in free}, bindings)
    symbols = {name: sympy.Symbol(name) for name in free}
    formulas = read(FormulaReader(bindings | values | symbols))
    entries = GivenEntries(formulas, free, context.theory.kind == "group")
    if fault := entries.diagnose():
        learned_real = entries.learned and not entries.complex_scalars
        hint = (
            f"{fault[1]} A root of a negative number needs `learned(complex)`."
            if learned_real
            else fault[1]
        )
        raise AlgebraError(fault[0], hint=hint if entries.learned else None)
    return entries


def _bound_in(call: Call, bindings: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers from Python that `call` names, so that a saved model does without them."""
    names = {part.text for part in parts_of(call) if isinstance(part, Name)} & bindings.keys()
    numbers = {name: as_number(bindings[name]) for name in sorted(names)}
    arrays = {name: as_array(bindings[name] if x is None else x) for name, x in numbers.items()}
    return {name: [x.real.tolist(), x.imag.tolist()] for name, x in arrays.items() if x is not None}


def _restored(real: Any, imaginary: Any) -> np.ndarray:
    return np.array(real + 1j * np.array(imaginary) if np.any(imaginary) else real)
