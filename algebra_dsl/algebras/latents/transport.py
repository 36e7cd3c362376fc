"""`transport(base, flow=...)`: the operations of `base`, carried onto a latent space.

f(z1, .., zn) = flow^-1(f_base(flow(z1), .., flow(zn))), so the flow is an isomorphism, and every
law of the base holds whatever its weights (Pfrommer, Anderson and Sojoudi).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.flow_choice import read_flow
from algebra_dsl.algebras.shared.latent_group import LatentGroup
from algebra_dsl.algebras.shared.latent_spaces import VectorSpace
from algebra_dsl.algebras.shared.word_algebra import WordAlgebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.nn.flows import Flow, Maps, is_foreign
from algebra_dsl.theory import Apply, Law, Operation, Term, Theory, Variable
from algebra_dsl.theory.models import Call, Name
from algebra_dsl.theory.terms import subterms, variables_of

FAR = 1e6
"""A latent space has no infinities, so a result that is one is mapped back from here."""


class Transport(VectorSpace):
    def __init__(self, base: VectorSpace, flows: Sequence[Flow]) -> None:
        super().__init__(base.theory, base.widths)
        self.base = base
        self.flows = nn.ModuleList(flows)
        self._saturates = base.has_infinities

    @property
    def flow(self) -> Flow:
        """The flow of the first sort. `flows` has one for each."""
        return cast(Flow, self.flows[0])

    def evaluate(self, term: Term, assignment: Mapping[str, Tensor]) -> Tensor:
        """Maps each input once, in one batch for each sort, and the result back once."""
        if isinstance(term, Variable):
            return assignment[term.name]
        maps = self._maps()
        mapped: dict[str, Tensor] = {}
        for sort, names in _variables_by_sort(term, self.theory).items():
            latents = [self.require_sort(assignment[name], sort, f"`{name}`") for name in names]
            images = maps[sort].forward(torch.cat(latents)).split([len(each) for each in latents])
            mapped.update(zip(names, images, strict=True))
        result = self.base.evaluate(term, mapped)
        return maps[_result_sort(term, self.theory)].inverse(self._finite(result))

    def compute(self, operation: Operation, arguments: Sequence[Tensor]) -> Tensor:
        assignment = {str(place): argument for place, argument in enumerate(arguments)}
        return self.evaluate(Apply(operation.name, tuple(map(Variable, assignment))), assignment)

    def generator(self, index: int) -> Tensor:
        return self.flow.inverse(self.base.generator(index))

    def multiply_out(self, words: Tensor) -> Tensor:
        return self.flow.inverse(self._finite(self.base.multiply_out(words)))

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """With a user's flow, the right side makes one more round trip.

        Both sides would otherwise agree even if training had broken the flow's inverse.
        """
        pairs = super().sides(law, values)
        if not is_foreign(self.flows):
            return pairs
        maps = self._maps()
        trips = [maps[_law_sort(equation.lhs, law, self.theory)] for equation in law.equations]
        return [
            (lhs, trip.inverse(trip.forward(rhs)))
            for (lhs, rhs), trip in zip(pairs, trips, strict=True)
        ]

    def verdict(self, law: Law) -> Verdict:
        verdict = self.base.verdict(law)
        if not verdict.holds:
            return Verdict(verdict.holds, f"in the base, {verdict.reason}")
        flow = "your flow, tested to be invertible," if is_foreign(self.flows) else "the flow"
        return Verdict(True, f"{flow} carries it over from the base: {verdict.reason}")

    @torch.no_grad()
    def refutation(self, law: Law) -> dict[str, Tensor]:
        sorts, maps = {each.name: each.sort.name for each in law.variables}, self._maps()
        images = self.base.refutation(law).items()
        return {name: maps[sorts[name]].inverse(self._finite(image)) for name, image in images}

    def describe(self) -> dict[str, Any]:
        return self.base.describe()

    def latent_flows(self) -> dict[str, Flow]:
        return {sort: cast(Flow, self.flows[place]) for place, sort in enumerate(self.widths)}

    def _maps(self) -> dict[str, Maps]:
        return {sort: flow.maps() for sort, flow in self.latent_flows().items()}

    def _finite(self, images: Tensor) -> Tensor:
        if not self._saturates:
            return images
        far = min(FAR, torch.finfo(images.dtype).max / 64)
        return images.nan_to_num(torch.nan, far, -far)


def build(call: Call, context: Context) -> Algebra[Any]:
    arguments = Arguments(call, "base", "flow", "dim")
    base = context.algebra(arguments.expression("base"))
    flow = arguments.given.get("flow") or Name(arguments.default("flow", "coupling"), call.span)
    if isinstance(base, WordAlgebra):
        dim = arguments.integer("dim", base.dim, least=base.dim)
        return LatentGroup(
            base, read_flow(flow, dim, base.theory.sorts[0].name, context.bindings), dim
        )
    if not isinstance(base, VectorSpace):
        raise AlgebraError(
            "this algebra cannot be transported",
            arguments.span("base"),
            "Use `vectors` or `networks`, or for a group or monoid `representation` or `matrices`.",
        )
    if arguments.integer("dim", base.feature_size) != base.feature_size:
        message = f"a flow keeps the dimension of its base, which is {base.feature_size}"
        raise AlgebraError(message, arguments.span("dim"), "Leave `dim` out here.")
    flows = [read_flow(flow, dim, sort, context.bindings) for sort, dim in base.widths.items()]
    return Transport(base, flows)


def _variables_by_sort(term: Term, theory: Theory) -> dict[str, list[str]]:
    sorts = dict.fromkeys(sorted(variables_of(term)), theory.sorts[0].name)
    for part in subterms(term) if len(theory.sorts) > 1 else ():
        if isinstance(part, Apply):
            parameters = theory.operation(part.operation).parameters
            for parameter, argument in zip(parameters, part.arguments, strict=True):
                if isinstance(argument, Variable):
                    sorts[argument.name] = parameter.sort.name
    return {
        sort: [name for name in sorts if sorts[name] == sort]
        for sort in dict.fromkeys(sorts.values())
    }


def _result_sort(term: Term, theory: Theory) -> str:
    sort = theory.operation(term.operation).result if isinstance(term, Apply) else theory.sorts[0]
    return sort.name


def _law_sort(side: Term, law: Law, theory: Theory) -> str:
    declared = {Variable(variable.name): variable.sort.name for variable in law.variables}
    return declared[side] if isinstance(side, Variable) else _result_sort(side, theory)
