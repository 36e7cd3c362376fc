"""What `vectors`, `networks` and `transport` share: each sort is a space of vectors."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.shared.moving import ActingAlgebra
from algebra_dsl.algebras.shared.pinning import WeightPin
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.kernels.dispatch import is_eager
from algebra_dsl.kernels.letters import gathered, used_generators
from algebra_dsl.kernels.scan import scan_parts
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.modes import traced_as_constant, untraced
from algebra_dsl.nn.whitening import Adaptive
from algebra_dsl.syntax import parse_term, read_words
from algebra_dsl.theory import REAL, Operation, Term, Theory
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.structure import associativity
from algebra_dsl.theory.terms import Coefficient


class VectorSpace(ActingAlgebra):
    """Elements are `[batch, width]`, whatever the extents of their sort."""

    widths: dict[str, int]

    def __init__(self, theory: Theory, widths: Mapping[str, int]) -> None:
        super().__init__(theory)
        self.widths = dict(widths)
        self.feature_size = self.widths[theory.sorts[0].name]
        self._takes_words = theory.reads_words and bool(theory.generators)

    @abstractmethod
    def compute(self, operation: Operation, arguments: Sequence[Tensor]) -> Tensor:
        """`operation`, on arguments of the right widths and of one batch size."""

    @property
    def has_infinities(self) -> bool:
        return False

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        declared = self.theory.operation(operation)
        for parameter, argument in zip(declared.parameters, arguments, strict=True):
            self.require_sort(argument, parameter.sort.name, f"`{parameter.name}` of `{operation}`")
        batch = torch.broadcast_shapes(*(argument.shape[:1] for argument in arguments))
        return self.compute(declared, [argument.expand(*batch, -1) for argument in arguments])

    def value_of(self, term: str | Term, values: Mapping[str, Any]) -> Tensor:
        parsed = self._parse(term, tuple(values)) if isinstance(term, str) else term
        return super().value_of(parsed, values)

    @traced_as_constant
    def _parse(self, text: str, variables: tuple[str, ...]) -> Term:
        return parse_term(text, self.theory, variables)

    def require_sort(self, vectors: Tensor, sort: str, role: str) -> Tensor:
        if vectors.shape[-1] != self.widths[sort]:
            raise AlgebraError(
                f"{role} is of sort {sort}, which has {self.widths[sort]} coordinates, "
                f"not {vectors.shape[-1]}"
            )
        return vectors

    def element(self, value: Any) -> Tensor:
        values, widths = self.floats(value), sorted(set(self.widths.values()))
        if REAL in self.theory.sorts and values.ndim < 2 and values.numel() not in widths[1:]:
            values = values.reshape(-1, 1)  # A number for each row.
        return as_vectors(values, widths)

    def combine(self, summands: Sequence[tuple[Coefficient, Tensor]]) -> Tensor:
        zero = self.anchor.new_zeros(1, self.feature_size)
        return sum((float(scale) * vectors for scale, vectors in summands), zero)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        standard = torch.randn(count, self.widths[sort], generator=rng, device="cpu")
        flow = self.latent_flows().get(sort)
        return flow.like_latents(standard) if isinstance(flow, Adaptive) else standard

    def prepare(self, inputs: Any) -> Tensor:
        """Words if the theory has generators, and otherwise vectors of its first sort."""
        if not self._takes_words:
            return as_vectors(self.floats(inputs), [self.feature_size])
        if isinstance(inputs, Tensor) and not is_eager(inputs):
            return inputs.long()  # A tracer has no values to validate.
        if isinstance(inputs, Tensor | np.ndarray):
            inputs = inputs.tolist()
        words = untraced(read_words)([inputs] if isinstance(inputs, str) else inputs, self.theory)
        return torch.from_numpy(words).to(self.anchor.device)

    def represent(self, prepared: Tensor) -> Tensor:
        return prepared if prepared.is_floating_point() else self.multiply_out(prepared)

    def multiply_out(self, words: Tensor) -> Tensor:
        """Each word from left to right."""
        factors = self.letter_values(nn.functional.pad(words, (1, 0)))
        present = nn.functional.pad(words != 0, (1, 0))[..., None]
        steps: Iterable[Sequence[Tensor]] = zip(factors.unbind(1), present.unbind(1), strict=True)
        return reduce(partial(self._joined, self.binary_operation()), steps)[0]

    def prepare_sequences(self, inputs: Any) -> Tensor:
        return self._read_elements(inputs, "sequences", "[batch, length]", "[batch, length", 2)

    def embed_prefixes(self, prepared: Tensor) -> Tensor:
        return self.accumulate(self.binary_operation(), prepared)

    def features(self, embedded: Tensor) -> Tensor:
        return embedded

    @property
    def vector_size(self) -> int:
        return self.feature_size

    @property
    def row_size(self) -> int:
        """A row of floats is a vector of the space itself."""
        return self.feature_size

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        """The product of the element and the vector."""
        if not elements.is_floating_point():
            values = self.multiply_out(elements[None].flatten(0, -2))
            elements = values.reshape(*elements.shape[:-1], self.feature_size)
        left, right = torch.broadcast_tensors(self.floats(elements), self.floats(vectors))
        rows = (each.reshape(-1, self.feature_size) for each in (left, right))
        return self.operate(self.binary_operation(), *rows).reshape(left.shape)

    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        return self.accumulate(self.binary_operation(), steps, self.floats(start))

    def accumulate(self, operation: str, steps: Tensor, start: Tensor | None = None) -> Tensor:
        """The product of each prefix of words or of vectors `[batch, length, width]`.

        It takes logarithmic depth only if the operation is proved to be associative.
        """
        parts = [self.floats(steps)]
        if not steps.is_floating_point():
            parts = [self.letter_values(steps), (steps != 0)[..., None]]
        self.require_sort(parts[0], self.theory.operation(operation).result.name, "a step")
        if start is not None:
            firsts = start[:, None], torch.ones_like(start[:, None, :1], dtype=torch.bool)
            parts = [torch.cat(pair, 1) for pair in zip(firsts, parts, strict=False)]
        join = partial(self._joined, operation)
        if self._associates(operation) or parts[0].shape[1] < 2:
            products = scan_parts(join, parts, [1] * len(parts))[0]
        else:
            columns = zip(*(part.unbind(1) for part in parts), strict=True)
            products = torch.stack([each[0] for each in accumulate(columns, join)], 1)
        return products if start is None else products[:, 1:]

    def letter_values(self, words: Tensor) -> Tensor:
        """`[batch, length, width]`."""
        chosen, words = used_generators(words, len(self.theory.generators))
        generators, kind = self.generator_values(chosen), self.theory.kind
        identity = self.combine([]) if kind == "semigroup" else self._product([])
        inverses = [self._power(generators, -1).flip(0)] if kind == "group" else []
        return torch.cat([identity, generators, *inverses])[words]

    def generator_values(self, chosen: Tensor | None) -> Tensor:
        """Of these generators, numbered from 0, or of all."""
        every = [self.generator(index + 1) for index in range(len(self.theory.generators))]
        return gathered(torch.cat(every), chosen)

    def _joined(
        self, operation: str, left: Sequence[Tensor], right: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """A second part is False for padding, which is skipped: an identity may be inexact."""
        rows = (side[0].reshape(-1, side[0].shape[-1]) for side in (left, right))
        product = self.operate(operation, *rows).reshape(left[0].shape)
        if len(left) == 1:
            return (product,)
        longer = torch.where(left[1], product, right[0])
        return torch.where(right[1], longer, left[0]), left[1] | right[1]

    @traced_as_constant
    def _associates(self, operation: str) -> bool:
        sort = self.theory.operation(operation).result
        return self.verdict(associativity(operation, sort)).holds is True

    def describe(self) -> dict[str, Any]:
        return {"dim": self.feature_size if len(self.widths) == 1 else self.widths}


class LearnedGenerators(VectorSpace):
    """A space in which each generator of the theory is a learned vector."""

    def __init__(self, theory: Theory, widths: Mapping[str, int]) -> None:
        super().__init__(theory, widths)
        shape = (len(theory.generators), self.feature_size)
        self.generators = nn.Parameter(torch.randn(shape)) if theory.generators else None
        self.weight_pin = WeightPin()

    def generator(self, index: int) -> Tensor:
        if self.generators is None:
            return super().generator(index)
        return self.weight_pin(self.generators)[0][index - 1 : index]

    def generator_values(self, chosen: Tensor | None) -> Tensor:
        assert self.generators is not None
        return gathered(self.weight_pin(self.generators)[0], chosen)


def as_vectors(values: Tensor, widths: Sequence[int]) -> Tensor:
    """`values` as `[batch, width]`. A lone vector is a batch of one."""
    if values.ndim not in (1, 2) or values.shape[-1] not in widths:
        shapes = listing((f"[batch, {width}]" for width in widths), "or")
        raise AlgebraError(f"elements are vectors {shapes}, not {list(values.shape)}")
    return values if values.ndim == 2 else values[None]


def _is_whole(arguments: Arguments, name: str) -> bool:
    try:
        return arguments.integer(name) > 0
    except AlgebraError:
        return False


def read_widths(call: Call, theory: Theory, *others: str) -> tuple[Arguments, dict[str, int]]:
    """The arguments `dim`, `others` and one for each sort; and from them each sort's width.

    That is `dim`, unless a keyword such as `Scalar=1` gives the sort its own. A keyword that is
    among `others` too, as when an operation is named `dim`, is a width only if it looks like one.
    """
    first = "the width" if "dim" in others else "dim"
    arguments = Arguments(
        call, first, *others, *(sort.name for sort in theory.sorts if sort != REAL)
    )

    def width(sort: str) -> int:
        for name in (sort, first, "dim"):
            if name in arguments and (name not in others or _is_whole(arguments, name)):
                return arguments.integer(name)
        if first == "dim":
            return arguments.integer("dim")
        hint = f"`dim` names an operation here, so write the width first: `{call.name}(4, ...)`."
        raise AlgebraError(f"`{call.name}` needs a width", call.span, hint)

    widths = {sort.name: 1 if sort == REAL else width(sort.name) for sort in theory.sorts}
    limit_weights(len(theory.generators) * widths[theory.sorts[0].name], call.span)
    return arguments, widths
