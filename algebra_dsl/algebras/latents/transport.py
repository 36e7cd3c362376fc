"""`transport(base, flow=...)`: the operations of `base`, carried onto a latent space.

f(z1, .., zn) = flow^-1(f_base(flow(z1), .., flow(zn))), so the flow is an isomorphism, and every
law of the base holds whatever its weights (Pfrommer, Anderson and Sojoudi). Over an algebra of
words, a word acts on latents as flow^-1 . matrix . flow.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.flows import read_flow
from algebra_dsl.algebras.shared.vector_spaces import VectorSpace
from algebra_dsl.algebras.shared.word_algebra import Blocks, WordAlgebra
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.flows import Chain, Flow, Maps, is_foreign, maps_of
from algebra_dsl.nn.whitening import Adaptive
from algebra_dsl.theory import (
    REAL,
    AnyLaw,
    Apply,
    Calculation,
    HornLaw,
    Law,
    Operation,
    Term,
    Theory,
    Variable,
)
from algebra_dsl.theory.models import Call, Name
from algebra_dsl.theory.terms import subterms, variables_of

FAR = 1e6
"""A latent space has no infinities, so a result that is one is mapped back from here."""
_PROBES = 8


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
        return maps[self.theory.sort_of(term).name].inverse(self._finite(result))

    def compute(self, operation: Operation, arguments: Sequence[Tensor]) -> Tensor:
        assignment = {str(place): argument for place, argument in enumerate(arguments)}
        return self.evaluate(Apply(operation.name, tuple(map(Variable, assignment))), assignment)

    def generator(self, index: int) -> Tensor:
        return self.flow.inverse(self.base.generator(index))

    def multiply_out(self, words: Tensor) -> Tensor:
        return self.flow.inverse(self._finite(self.base.multiply_out(words)))

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        maps = maps_of(self.flow)
        images = self.base.move(self._images(elements, maps), self._images(vectors, maps))
        return _on_rows(maps.inverse, self._finite(images))

    def accumulate(self, operation: str, steps: Tensor, start: Tensor | None = None) -> Tensor:
        """The flow is crossed once each way, however long the sequence is."""
        sort = self.theory.operation(operation).result.name
        maps = self._maps()[sort]
        if steps.is_floating_point():
            steps = self.require_sort(self.floats(steps), sort, "a step")
            if start is not None:
                return self.accumulate(operation, torch.cat([start[:, None], steps], 1))[:, 1:]
        first = None if start is None else maps.forward(start)
        images = self.base.accumulate(operation, self._images(steps, maps), first)
        return _on_rows(maps.inverse, self._finite(images))

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """With a user's flow, the right side makes one more round trip.

        Both sides would otherwise agree even if training had broken the flow's inverse.
        """
        pairs = super().sides(law, values)
        if not is_foreign(self.flows):
            return pairs
        maps = self._maps()
        trips = [maps[self.theory.sort_of(x.lhs, law.variables).name] for x in law.equations]
        return [
            (lhs, trip.inverse(trip.forward(rhs)))
            for (lhs, rhs), trip in zip(pairs, trips, strict=True)
        ]

    def verdict(self, law: Law) -> Verdict:
        return self._carried(self.base.verdict(law))

    def horn_verdict(self, law: HornLaw) -> Verdict:
        if obstacle := self._obstacle(law):
            return Verdict(None, obstacle)
        return self._carried(self.base.horn_verdict(law))

    def _obstacle(self, law: HornLaw) -> str | None:
        """A bijection keeps `=` and `!=` between elements. Only Real, which has no flow, also
        keeps its order and its numbers."""
        for each in law.comparisons:
            sorts = {self.theory.sort_of(side, law.variables) for side in (each.left, each.right)}
            if each.is_order and sorts != {REAL}:
                return "the flow does not preserve the order of coordinates"
            if REAL in sorts and sorts != {REAL}:
                return "it compares coordinates with a number, which the flow does not preserve"
        if self._saturates:
            return "the base has infinities, which the latents only stand in for"
        return None

    def _carried(self, verdict: Verdict) -> Verdict:
        if not verdict.holds:
            return Verdict(verdict.holds, f"in the base, {verdict.reason}")
        flow = "your flow, tested to be invertible," if is_foreign(self.flows) else "the flow"
        return Verdict(True, f"{flow} carries it over from the base: {verdict.reason}")

    def refutation(self, law: Law) -> dict[str, Tensor]:
        return self._pulled_back(law, self.base.refutation(law))

    def horn_refutation(self, law: HornLaw) -> dict[str, Tensor]:
        return self._pulled_back(law, self.base.horn_refutation(law))

    @torch.no_grad()
    def _pulled_back(self, law: AnyLaw, found: Mapping[str, Tensor]) -> dict[str, Tensor]:
        sorts, maps = {each.name: each.sort.name for each in law.variables}, self._maps()
        return {name: maps[sorts[name]].inverse(self._finite(x)) for name, x in found.items()}

    def describe(self) -> dict[str, Any]:
        return self.base.describe()

    def latent_flows(self) -> dict[str, Flow]:
        sorts = (sort.name for sort in self.theory.sorts if sort != REAL)
        return {sort: cast(Flow, self.flows[place]) for place, sort in enumerate(sorts)}

    def _maps(self) -> dict[str, Maps]:
        flows = {REAL.name: Chain([]), **self.latent_flows()}
        return {sort: maps_of(flow) for sort, flow in flows.items()}

    def _images(self, values: Tensor, maps: Maps) -> Tensor:
        """Letters stay as they are, since their values lie in the base already."""
        is_letters = not values.is_floating_point()
        return values if is_letters else _on_rows(maps.forward, self.floats(values))

    def _finite(self, images: Tensor) -> Tensor:
        if not self._saturates:
            return images
        far = min(FAR, torch.finfo(images.dtype).max / 64)
        return images.nan_to_num(torch.nan, far, -far)


class LatentGroup(WordAlgebra):
    """The base's matrices, which also act on latents of `latent_dim` coordinates.

    After the flow, a latent holds as many copies of the representation as fit. The coordinates
    that are left over stay fixed.
    """

    acts_on_latents = True

    def __init__(self, base: WordAlgebra, flow: Flow, latent_dim: int) -> None:
        super().__init__(base.theory, base.blocks)
        self.base, self.flow, self.latent_dim = base, flow, latent_dim
        self.widths = {base.theory.sorts[0].name: latent_dim}
        self.copies, self.represents_group = latent_dim // base.dim, base.represents_group
        self.probes = ConstantTable(torch.randn(_PROBES, latent_dim), saved=False)

    @property
    def vector_size(self) -> int:
        return self.latent_dim

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        """The flow is crossed once each way, however long the word is."""
        move = partial(self.base.move, elements[..., None, :])
        return self._carried(vectors, move, maps_of(self.flow))

    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        def walk(copies: Tensor) -> Tensor:
            repeated = steps[:, None].expand(-1, self.copies, *steps.shape[1:]).flatten(0, 1)
            states = self.base.follow(repeated, copies.flatten(0, 2))
            return states.unflatten(0, (steps.shape[0], self.copies)).transpose(1, 2)

        return self._carried(start[:, None], walk, maps_of(self.flow))

    def latent_flows(self) -> dict[str, Flow]:
        return {self.theory.sorts[0].name: self.flow}

    def tables(self) -> Blocks:
        return self.base.tables()

    def tables_of(self, chosen: Tensor | None) -> Blocks:
        return self.base.tables_of(chosen)

    def keeps_lengths(self) -> bool:
        """The flow does not, whatever the matrices do."""
        return False

    def fixed_tables(self) -> Blocks | None:
        return self.base.fixed_tables()

    def wide_tables(self) -> Blocks:
        return self.base.wide_tables()

    def stretch(self) -> float:
        return self.base.stretch()

    @property
    def learns(self) -> bool:
        """No flow can mend a relation, so only the base counts."""
        return self.base.learns

    def verdict(self, law: Law) -> Verdict:
        return self.base.verdict(law)

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        return self.base.penalty(weights)

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """Where the two sides take some fixed latents, `[batch, probes, latent_dim]`."""
        maps = maps_of(self.flow)

        def moved(matrices: Tensor, probes: Tensor) -> Tensor:
            return self._carried(
                probes, lambda copies: copies @ matrices[:, None].mT.to(copies), maps
            )

        flow, probes = self.flow, self.probes.like(self.anchor)
        probes = flow.like_latents(probes) if isinstance(flow, Adaptive) else probes
        # An extra round trip on one side shows if training has broken a user's flow.
        returned = maps.inverse(maps.forward(probes)) if is_foreign(flow) else probes
        pairs = self.base.sides(law, values)
        return [(moved(lhs, probes), moved(rhs, returned)) for lhs, rhs in pairs]

    def describe(self) -> dict[str, Any]:
        return self.base.describe() | {"latent_dim": self.latent_dim, "copies": self.copies}

    def _carried(self, latents: Tensor, move: Callable[[Tensor], Tensor], maps: Maps) -> Tensor:
        """`move` gets the copies of the representation in each latent, `[..., copies, dim]`."""
        if self.base.is_complex:
            raise AlgebraError("complex matrices cannot move real latents", hint="Give real ones.")
        size, images = self.copies * self.dim, _on_rows(maps.forward, self.floats(latents))
        copies = self._widened(images[..., :size]).unflatten(-1, (self.copies, self.dim))
        moved = self.floats(move(copies)).flatten(-2)
        rest = images[..., size:].expand(*moved.shape[:-1], -1)
        return _on_rows(maps.inverse, torch.cat([moved, rest], -1))


def build(call: Call, context: Context) -> Algebra[Any]:
    arguments = Arguments(call, *parameters_of(call, context.theory))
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
    sorts = [sort.name for sort in base.theory.sorts if sort != REAL]
    if not sorts:
        raise AlgebraError("the sort Real has no flow, and there is no other", call.span)
    flows = [read_flow(flow, base.widths[sort], sort, context.bindings) for sort in sorts]
    return Transport(base, flows)


def _on_rows(function: Callable[[Tensor], Tensor], vectors: Tensor) -> Tensor:
    """A user's flow takes just one batch axis."""
    return function(vectors.reshape(-1, vectors.shape[-1])).reshape(vectors.shape)


def _variables_by_sort(term: Term, theory: Theory) -> dict[str, list[str]]:
    sorts = dict.fromkeys(sorted(variables_of(term)), theory.sorts[0].name)
    for part in subterms(term) if len(theory.sorts) > 1 else ():
        if isinstance(part, Calculation):
            sorts |= {x.name: REAL.name for x in part.operands if isinstance(x, Variable)}
        if isinstance(part, Apply):
            parameters = theory.operation(part.operation).parameters
            for parameter, argument in zip(parameters, part.arguments, strict=True):
                if isinstance(argument, Variable):
                    sorts[argument.name] = parameter.sort.name
    return {
        sort: [name for name in sorts if sorts[name] == sort]
        for sort in dict.fromkeys(sorts.values())
    }
