"""`representation(...)`: matrices that are found or given, and may hold learned scalars."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl import representations
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.fixed_table import FixedTable, largest_stretch
from algebra_dsl.algebras.shared.literals import Literals
from algebra_dsl.algebras.shared.pinning import PinnableWeights
from algebra_dsl.algebras.shared.scalars import at_start, is_learned, read_scalars, with_scalars
from algebra_dsl.algebras.shared.word_algebra import Blocks, WordAlgebra, require_words
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, pointing_at
from algebra_dsl.kernels import real_form
from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.letter_matrices import letter_matrices
from algebra_dsl.theory.models import Call, Constant, Expression
from algebra_dsl.theory.polynomials import law_relations

# sympy and the search are imported where they are used, so that a saved model opens quickly.
if TYPE_CHECKING:
    from algebra_dsl.algebras.shared.entries import GivenEntries

_SHOWN_FACTS = ("method", "faithful", "witness", "kernel", "pieces", "doubtful")


class FixedRepresentation(WordAlgebra):
    """`blocks` holds `[generators, size, size]` for each block on the diagonal."""

    solves_relations = True

    def __init__(
        self, theory: Theory, blocks: Sequence[Tensor], facts: dict[str, str], derived: bool
    ) -> None:
        """`derived` says that the blocks were built from the theory's own elements."""
        super().__init__(theory, [block.shape[-1] for block in blocks], blocks[0].is_complex())
        self.facts = facts
        self.derived = derived
        self.represents_group = "doubtful" not in facts
        runs = (list(run) for _, run in groupby(blocks, lambda block: block.shape[-1]))
        self._runs = [FixedTable(torch.stack(run, 1), theory.kind == "group") for run in runs]
        self.runs = nn.ModuleList(self._runs)

    def tables(self) -> Blocks:
        return [run.table for run in self._runs]

    def fixed_tables(self) -> Blocks:
        return [run.exact_table() for run in self._runs]

    def logarithms(self) -> Blocks:
        return [run.logarithms(self.theory.generators) for run in self._runs]

    def stretch(self) -> float:
        return max(run.stretch for run in self._runs)

    def verdict(self, law: Law) -> Verdict:
        if self.derived and law in self.theory.identities:
            return Verdict(True, "the matrices represent the theory's own elements, which obey it")
        return super().verdict(law)

    def describe(self) -> dict[str, Any]:
        return super().describe() | self.facts


class LearnedRepresentation(PinnableWeights, WordAlgebra):
    """Given matrices whose entries hold learned scalars. Each channel is a block."""

    def __init__(self, theory: Theory, entries: GivenEntries) -> None:
        super().__init__(theory, [entries.size] * entries.channels, entries.is_complex)
        self.entries = entries
        self.pin_through(entries.weight_pin)

    @property
    def scalars(self) -> dict[str, Tensor]:
        """The value of each scalar in every channel."""
        return self.entries.scalars()

    def tables(self) -> Blocks:
        return [*map(self.narrowed, self.wide_tables())]

    def wide_tables(self) -> Blocks:
        unchecked = partial(inverse, check=False)
        return [letter_matrices(self.entries(), self.theory.kind == "group", torch, unchecked)]

    @torch.no_grad()
    def stretch(self) -> float:
        return largest_stretch(self.wide_tables()[0])

    def verdict(self, law: Law) -> Verdict:
        if law.variables or self.theory.holds_freely(law):
            return super().verdict(law)
        return self.entries.verdict(law_relations(self.theory, law))

    def describe(self) -> dict[str, Any]:
        return super().describe() | self.entries.describe()

    def diagnose(self, prepared: Tensor) -> tuple[str, str] | None:
        return self.entries.diagnose() or super().diagnose(prepared)


def build(call: Call, context: Context) -> WordAlgebra:
    require_words(call, context.theory)
    return build_as(FixedRepresentation, LearnedRepresentation, call, context)


def build_as(
    fixed: type[FixedRepresentation],
    learned: type[LearnedRepresentation],
    call: Call,
    context: Context,
) -> WordAlgebra:
    theory = context.theory
    if len(call.positional) > 1:
        hint = f"Name them, as in `representation({theory.generators[0]}=[[0, 1], [1, 0]])`."
        raise AlgebraError("only `dim` may go without its name", call.positional[1].span, hint)
    arguments, scalars = with_scalars(call, *parameters_of(call, theory))
    named = dict(arguments.given)
    dim = None
    # Where a generator is called `dim`, a whole number is still the size.
    if "dim" not in theory.generators or isinstance(named.get("dim"), Constant):
        dim = arguments.integer("dim", None, most=MAX_MATRIX_SIZE)
        named.pop("dim", None)

    def read(reader: Literals) -> np.ndarray:
        generators = _read_given(named, reader, theory)
        if dim not in (None, generators.shape[-1]):
            message = f"the matrices have size {generators.shape[-1]}, not {dim}"
            raise AlgebraError(message, arguments.span("dim"), "Leave `dim` out.")
        return generators

    if is_learned(call):
        from algebra_dsl.algebras.shared.entries import read_entries

        with pointing_at(call.span):
            return learned(theory, read_entries(call, scalars, read, context))

    def search() -> dict[str, Any]:
        with pointing_at(call.span if named else arguments.span("dim")):
            if not named:
                return _noted(representations.find_representation(theory, dim, context.seed))
            values = read_scalars(scalars, context.bindings)
            return _verified(theory, read(at_start(values, context.bindings)))

    noted = context.remember(f"representation@{context.place(call)}", search)
    blocks = [torch.tensor(block, dtype=torch.float64) for block in noted["blocks"]]
    if "imaginary" in noted:
        blocks = [torch.complex(blocks[0], torch.tensor(noted["imaginary"], dtype=torch.float64))]
    return fixed(theory, blocks, noted["facts"], derived=not named)


def _read_given(named: Mapping[str, Expression], reader: Literals, theory: Theory) -> np.ndarray:
    """`[generators, dim, dim]`, with entries of the kind that `reader` makes."""
    from algebra_dsl.representations.given import read_generators

    if "generators" in named and "generators" not in theory.generators:
        if len(named) > 1:
            raise AlgebraError(
                "matrices are given both as `generators` and by name", hint="Keep one."
            )
        listed = reader.array(named["generators"])
        if isinstance(listed, Mapping):
            matrices = {name: reader.matrix(name, value) for name, value in listed.items()}
        elif hasattr(listed, "__len__") and len(listed) == len(theory.generators):
            pairs = zip(theory.generators, listed, strict=True)
            matrices = {name: reader.matrix(name, value) for name, value in pairs}
        else:
            return read_generators(theory, listed)
    else:
        matrices = {}
        for name, value in named.items():
            with pointing_at(value.span):
                matrices[name] = reader.matrix(name, reader.array(value))
    read_generators(theory, {name: np.zeros(each.shape) for name, each in matrices.items()})
    return np.stack([matrices[name] for name in theory.generators])


def _verified(theory: Theory, generators: np.ndarray) -> dict[str, Any]:
    """Complex matrices are faithful if their real form is, but do not split as it does."""
    from algebra_dsl.representations.verification import require_laws

    if not generators.imag.any():
        require_laws(theory, generators.real)
        return _noted(representations.describe_representation(theory, generators.real))
    real = real_form(torch.from_numpy(generators)).numpy()
    require_laws(theory, real)
    facts = _noted(representations.describe_representation(theory, real))["facts"]
    facts.pop("pieces", None)
    return {
        "blocks": [generators.real.tolist()],
        "imaginary": generators.imag.tolist(),
        "facts": facts,
    }


def _noted(found: representations.Representation) -> dict[str, Any]:
    facts = {key: text for key, text in found.summary().items() if key in _SHOWN_FACTS}
    return {"blocks": [block.tolist() for block in found.blocks], "facts": facts}
