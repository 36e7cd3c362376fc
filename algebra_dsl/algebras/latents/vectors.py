"""`vectors(dim, op=expression, ...)`: operations written as formulas, and laws proved of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.pinning import PinnableWeights
from algebra_dsl.algebras.shared.vector_spaces import LearnedGenerators, read_widths
from algebra_dsl.algebras.shared.word_algebra import fixed_verdict
from algebra_dsl.answers import Answer
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.symbolic.prover.formulas import Formula, evaluate, read_formula
from algebra_dsl.symbolic.prover.proofs import FormulaAlgebra, Proof
from algebra_dsl.theory import AnyLaw, Generator, HornLaw, Law, Operation
from algebra_dsl.theory.models import Call

_CHANGE = 1e-8


class Vectors(PinnableWeights, LearnedGenerators):
    def __init__(
        self,
        definition: FormulaAlgebra,
        functions: Mapping[str, Callable[..., Any]],
        expressions: Mapping[str, str],
    ) -> None:
        super().__init__(definition.theory, definition.widths)
        self.definition, self.functions, self.expressions = definition, dict(functions), expressions
        self.bound = nn.ModuleList(
            each for each in functions.values() if isinstance(each, nn.Module)
        )
        self._proofs: dict[AnyLaw, Proof] = {}
        if not list(self.bound.parameters()):
            self.pin_through(self.weight_pin)

    @property
    def has_infinities(self) -> bool:
        return any(self.definition.infinities.values())

    def compute(self, operation: Operation, arguments: Sequence[Tensor]) -> Tensor:
        formula = self.definition.formulas[operation.name]
        result = evaluate(formula, arguments, torch, self.anchor, self._call)
        return result.expand(len(arguments[0]) if arguments else 1, -1).contiguous()

    def proof(self, law: AnyLaw) -> Proof:
        if law not in self._proofs:
            self._proofs[law] = self.definition.prove(law)
        return self._proofs[law]

    def verdict(self, law: Law) -> Verdict:
        proof = self.proof(law)
        if self.pinned and not law.variables and proof.answer is not Answer.YES:
            return fixed_verdict(self._residual(law))
        return self.horn_verdict(law)

    def horn_verdict(self, law: AnyLaw) -> Verdict:
        proof = self.proof(law)
        if proof.answer is not Answer.NO:
            return Verdict(True if proof.answer else None, proof.reason)
        if _has_generators(law):
            return Verdict(None, f"it depends on the learned generators: {proof.counterexample}")
        return Verdict(False, proof.reason)

    def open_laws(self) -> list[Law]:
        return list(filter(_has_generators, self.theory.equational_laws))

    def horn_refutation(self, law: HornLaw) -> dict[str, Tensor]:
        return self.refutation(law)

    def refutation(self, law: AnyLaw) -> dict[str, Tensor]:
        found = self.proof(law).counterexample if law in self.theory.laws else None
        if found is None:
            return {}
        return {each.name: self.floats([found.values[each.name]]) for each in law.variables}

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"operations": dict(self.expressions)}

    def _residual(self, law: Law) -> float:
        """The relative change of the generators that moves each coordinate by its error.

        Unlike the error over the sides, this makes sense where both cancel to zero. A jump
        in a formula gains nothing by it, since no change counts beyond the size of the numbers.
        """
        wide = copy.deepcopy(self).cpu().double()
        constants, rng = wide.constants(), torch.Generator().manual_seed(0)

        def sides(change: float) -> Tensor:
            noise = torch.randn(constants.shape, generator=rng, dtype=constants.dtype, device="cpu")
            wide.pin(constants * (1 + change * noise))
            return torch.cat([torch.stack(pair).flatten(1) for pair in wide.sides(law, {})], 1)

        here = sides(0)
        slopes = torch.stack([sides(_CHANGE) - here for _ in range(4)]).abs().amax((0, 1)) / _CHANGE
        sizes = here.abs().amax(0).nan_to_num(0, 0)
        scales = sizes + slopes.nan_to_num(0, 0).minimum(sizes + constants.abs().max())
        errors = ((here[0] - here[1]).abs() / scales).masked_fill(here[0] == here[1], 0)
        return float(errors.nan_to_num(torch.inf, torch.inf).max())

    def _call(self, node: Formula, operands: list[Tensor]) -> Tensor:
        batch = torch.broadcast_shapes((1,), *(operand.shape[:1] for operand in operands))
        result = self.functions[node.value](*(operand.expand(*batch, -1) for operand in operands))
        allowed = ((*batch, node.width), (1, node.width), (node.width,))
        if not isinstance(result, Tensor) or result.shape not in allowed:
            found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise AlgebraError(
                f"`{node.value}` must return a tensor {list(allowed[0])}, not {found}"
            )
        return torch.atleast_2d(self.floats(result))


def _has_generators(law: AnyLaw) -> bool:
    return any(isinstance(part, Generator) for part in law.subterms())


def build(call: Call, context: Context) -> Vectors:
    theory = context.theory
    names = [operation.name for operation in theory.operations]
    arguments, widths = read_widths(call, theory, *names)
    missing = [name for name in names if name not in arguments]
    if missing:
        raise AlgebraError(
            f"`{call.name}` has no expression for {listing(f'`{name}`' for name in missing)}",
            call.span,
            f"Add `{missing[0]}=...`. `algebra-dsl rank` suggests expressions for a theory.",
        )
    functions = {name: value for name, value in context.bindings.items() if callable(value)}
    formulas = {
        operation.name: read_formula(
            arguments.expression(operation.name),
            {parameter.name: widths[parameter.sort.name] for parameter in operation.parameters},
            widths[operation.result.name],
            functions,
        )
        for operation in theory.operations
    }
    nodes = (node for formula in formulas.values() for node in formula.nodes)
    used = {node.value: functions[node.value] for node in nodes if node.function == "call"}
    expressions = {name: arguments.span(name).text for name in names}
    return Vectors(FormulaAlgebra(theory, widths, formulas), used, expressions)
