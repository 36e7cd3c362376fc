"""The user's side of training on terms: elements, their operations, an encoder and a decoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.functions import read_operations
from algebra_dsl.theory import Apply, Generator, Term, Theory, Variable

_ENCODING_BATCH = 1024


@dataclass(frozen=True)
class Pool:
    """Elements of one sort beside their latents."""

    elements: Tensor
    latents: Tensor

    def __len__(self) -> int:
        return len(self.elements)

    def take(self, indices: Tensor) -> Pool:
        """Indices wrap around, since sorts may have pools of different sizes."""
        rows = indices % len(self)
        return Pool(self.elements[rows], self.latents[rows])


class Source:
    """Where words act on latents, `operations` has a function for each generator."""

    def __init__(
        self,
        algebra: Algebra[Any],
        operations: Mapping[str, Any] | None,
        encoder: Any,
        decoder: Any,
    ) -> None:
        self.theory, self.algebra = algebra.theory, algebra
        self.operations = read_operations(operations, self.theory, algebra.acts_on_latents)
        self.widths = algebra.widths or {}
        self.encoders, self.decoders = (
            _functions(given, self.theory, role)
            for given, role in ((encoder, "encoder"), (decoder, "decoder"))
        )

    @property
    def modules(self) -> list[nn.Module]:
        functions = (*self.encoders.values(), *self.decoders.values())
        owners = (getattr(function, "__self__", function) for function in functions)
        return [owner for owner in owners if isinstance(owner, nn.Module)]

    def pools(self, elements: Any, role: str) -> dict[str, Pool]:
        pools = {}
        for sort, given in by_sort(elements, self.theory, role).items():
            rows = self._tensor(given, f"the {role}")
            if rows.ndim == 0 or len(rows) == 0:
                raise AlgebraError(f"there are no {role} of sort {sort}")
            latents = torch.cat([self._encode(sort, part) for part in rows.split(_ENCODING_BATCH)])
            if not latents.isfinite().all():
                row = int((~latents.isfinite()).any(1).nonzero()[0])
                raise AlgebraError(f"row {row} of the {role} has NaN or infinity in its latent")
            pools[sort] = Pool(rows, latents)
        return pools

    @torch.no_grad()
    def value(self, term: Term, assignment: Mapping[str, Tensor]) -> Tensor:
        """`term` under the source's operations. A constant is one element, without a batch axis."""
        match term:
            case Variable(name):
                return assignment[name]
            case Apply(name, arguments) if arguments:
                values = [self.value(argument, assignment) for argument in arguments]
                return self._tensor(self.operations[name](*values), f"the result of `{name}`")
            case Apply(name):
                constant = self.operations[name]
            case Generator(index):
                name = self.theory.generators[index - 1]
                constant = self.operations[name]
        element = self._tensor(constant() if callable(constant) else constant, f"`{name}`")
        return element.expand(len(next(iter(assignment.values()))), *element.shape)

    @torch.no_grad()
    def act(self, word: Sequence[int], elements: Tensor) -> Tensor:
        for letter in reversed(word):
            name = self.theory.generators[letter - 1]
            elements = self._tensor(self.operations[name](elements), f"the result of `{name}`")
        return elements

    def comparable(self, latents: Tensor, sort: str, truth: Tensor) -> tuple[Tensor, Tensor]:
        """The decoded latents and the truth; without a decoder, the latents and its encoding."""
        if sort not in self.decoders:
            return latents, self._encode(sort, truth)
        decoded = self.decoders[sort](latents)
        if not isinstance(decoded, Tensor) or (latents.requires_grad and not decoded.requires_grad):
            raise AlgebraError(
                "the decoder must return a tensor through which gradients pass",
                hint="Return logits, without thresholds or `no_grad`. Its weights are left alone.",
            )
        return decoded, truth.to(decoded.dtype) if truth.shape == decoded.shape else truth

    @torch.no_grad()
    def _encode(self, sort: str, elements: Tensor) -> Tensor:
        encoder = self.encoders.get(sort)
        latents = self.algebra.floats(elements if encoder is None else encoder(elements))
        if latents.shape != (len(elements), self.widths[sort]):
            raise AlgebraError(
                f"the model takes latents [batch, {self.widths[sort]}], "
                f"and {len(elements)} elements gave {list(latents.shape)}",
                hint="Give `encoder=...`."
                if encoder is None
                else "Set `dim` to the encoder's size.",
            )
        return latents

    def _tensor(self, value: Any, role: str) -> Tensor:
        try:
            tensor = torch.as_tensor(value, device=self.algebra.anchor.device).detach()
        except (TypeError, ValueError, RuntimeError) as error:
            raise AlgebraError(f"{role} must be an array of numbers: {error}") from None
        return self.algebra.floats(tensor) if tensor.is_floating_point() else tensor


def by_sort(given: Any, theory: Theory, role: str) -> dict[str, Any]:
    """One value for each sort. With a single sort, it needs no dictionary around it."""
    names = [sort.name for sort in theory.sorts]
    if not isinstance(given, Mapping) and len(names) == 1:
        return {names[0]: given}
    if not isinstance(given, Mapping) or set(given) != set(names):
        raise AlgebraError(f"give the {role} as a dictionary with the keys {listing(names)}")
    return {name: given[name] for name in names}


def random_rows(count: int, random: Random) -> Tensor:
    """Indices for a pool of any size."""
    generator = torch.Generator().manual_seed(random.getrandbits(32))
    return torch.randint(2**62, (count,), generator=generator, device="cpu")


@contextmanager
def in_eval_mode(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Afterwards, every submodule is back in the mode that it had."""
    modes = {part: part.training for module in modules for part in module.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def _functions(given: Any, theory: Theory, role: str) -> dict[str, Any]:
    """By sort, leaving out those that have None."""
    functions = {} if given is None else by_sort(given, theory, f"{role}s")
    if not all(function is None or callable(function) for function in functions.values()):
        raise AlgebraError(f"the {role} must be a function or a module")
    return {sort: function for sort, function in functions.items() if function is not None}
