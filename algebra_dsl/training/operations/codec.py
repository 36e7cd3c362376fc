"""The user's side of learning operations: elements, an encoder and a decoder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.nn.modes import in_eval_mode
from algebra_dsl.theory import REAL, Theory
from algebra_dsl.training.encoding import placed

Elements = Tensor | list[Any]
"""The rows of a tensor, or any Python objects."""

_ENCODING_BATCH = 1024
_OBJECT_BATCH = 256
_MOST_REMEMBERED = 100_000


@dataclass(frozen=True)
class Pool:
    """Elements of one sort beside their latents."""

    elements: Elements
    latents: Tensor

    def __len__(self) -> int:
        return len(self.elements)

    def take(self, indices: Tensor) -> Pool:
        """Indices wrap around, since sorts may have pools of different sizes."""
        rows, elements = indices % len(self), self.elements
        if isinstance(elements, Tensor):
            return Pool(elements[rows], self.latents[rows])
        return Pool([elements[row] for row in rows.tolist()], self.latents[rows])


class Codec:
    """The user's encoders and decoders, by sort. Either may be missing."""

    def __init__(self, model: nn.Module, encoder: Any, decoder: Any) -> None:
        self.model, self.algebra = model, _interpretation_of(model)
        self.theory = self.algebra.theory
        self.widths: Mapping[str, int] = getattr(self.algebra, "widths", {})
        """By sort, the size of the latents, unless they may have any shape."""
        self.acts: bool = getattr(self.algebra, "acts_on_latents", False)
        """Whether words act on the latents, so that each generator is a function of them."""
        self.encoders = _functions(encoder, self.theory, "encoder")
        self.decoders = _functions(decoder, self.theory, "decoder")
        self._remembered: dict[str, dict[Hashable, Tensor]] = defaultdict(dict)

    @cached_property
    def _modules(self) -> list[nn.Module]:
        functions = (*self.encoders.values(), *self.decoders.values())
        owners = (getattr(function, "__self__", function) for function in functions)
        return [owner for owner in owners if isinstance(owner, nn.Module)]

    def pool(self, sort: str, elements: Elements, role: str) -> Pool:
        latents = self.encode(sort, elements, role)
        if not latents.isfinite().all():
            row = int((~latents.isfinite()).nonzero()[0, 0])
            raise AlgebraError(f"row {row} of {role} has NaN or infinity in its latent")
        return Pool(elements, latents)

    def batch(self, sort: str, given: Any, role: str) -> Elements:
        """A tensor if `given` is an array of numbers, and otherwise a list for the encoder."""
        try:
            return self.tensor(given, role)
        except AlgebraError as error:
            if sort in self.encoders and is_collection(given):
                return list(given)
            raise self._unreadable(sort, given, role) or error from None

    def tensor(self, value: Any, role: str) -> Tensor:
        try:
            tensor = value if isinstance(value, Tensor) else torch.as_tensor(_plain(value))
        except (TypeError, ValueError, RuntimeError, LookupError) as error:
            raise AlgebraError(f"{role} must be an array of numbers: {error}") from None
        return placed(self.model, tensor.detach())

    @torch.no_grad()
    def encode(self, sort: str, elements: Elements, role: str) -> Tensor:
        """An object that can be hashed is encoded once, however often it comes up."""
        if isinstance(elements, Tensor):
            parts = enumerate(elements.split(_ENCODING_BATCH))
            return torch.cat([self._run(sort, x, role, at * _ENCODING_BATCH) for at, x in parts])
        known, keys = self._remembered[sort], [_key(each) for each in elements]
        found = {key: known[key] for key in keys if key in known}
        rows = list({key: row for row, key in enumerate(keys) if key not in found}.values())
        for start in range(0, len(rows), _OBJECT_BATCH):
            part = rows[start : start + _OBJECT_BATCH]
            latents = self._run(sort, [elements[row] for row in part], role, part[0])
            found.update(zip((keys[row] for row in part), latents.clone(), strict=True))
        if len(known) < _MOST_REMEMBERED:
            known.update((keys[row], found[keys[row]]) for row in rows if _lasts(keys[row]))
        return torch.stack([found[key] for key in keys])

    def decode(self, sort: str, latents: Tensor) -> Tensor:
        with in_eval_mode(self._modules):
            decoded = self.decoders[sort](latents)
        if not isinstance(decoded, Tensor) or (latents.requires_grad and not decoded.requires_grad):
            raise AlgebraError(
                "the decoder must return a tensor through which gradients pass",
                hint="Return logits, without thresholds or `no_grad`. Its weights are left alone.",
            )
        return decoded

    def _run(self, sort: str, elements: Elements, role: str, row: int) -> Tensor:
        encoder, width = self.encoders.get(sort), self.widths.get(sort)
        with in_eval_mode(self._modules):
            encoded = elements if encoder is None else encoder(elements)
        latents = self.tensor(encoded, f"what the encoder makes of {role}")
        if sort == REAL.name and REAL in self.theory.sorts and latents.ndim == 1:
            latents = latents[:, None]
        if width is None:
            return latents
        latents = self.algebra.floats(latents)
        if latents.shape != (len(elements), width):
            raise AlgebraError(
                f"the model takes latents [batch, {width}], and {len(elements)} elements from "
                f"row {row} of {role} gave {list(latents.shape)}",
                hint="Set `dim` to the size of the latents, or give `encoder=...`."
                if encoder is None
                else "Set `dim` to the encoder's size. It takes and returns a whole batch.",
            )
        return latents

    def _unreadable(self, sort: str, given: Any, role: str) -> AlgebraError | None:
        """Names the first row that is not a latent."""
        width = self.widths.get(sort)
        for row, each in enumerate(given if is_collection(given) else ()):
            try:
                shape = list(self.tensor(each, role).shape)
            except AlgebraError:
                message = f"row {row} of {role} is a {type(each).__name__}, not a vector of numbers"
                return AlgebraError(message, hint="Give `encoder=...`, which takes a list of them.")
            if width and shape != [width]:
                return AlgebraError(f"row {row} of {role} has the shape {shape}, not [{width}]")
        return None


def is_collection(value: Any) -> bool:
    """Whether `value` holds one element after another, as a list, an array or a column does."""
    if isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0:
        return False
    return isinstance(value, Collection)


def by_sort(given: Any, theory: Theory, role: str) -> dict[str, Any]:
    """One value for each sort. With a single sort, it needs no dictionary around it."""
    names = [sort.name for sort in theory.sorts]
    if REAL in theory.sorts[1:] and not (isinstance(given, Mapping) and REAL.name in given):
        names.remove(REAL.name)  # Numbers need no encoder, and can be drawn at random.
    if not isinstance(given, Mapping) and len(names) == 1:
        return {names[0]: given}
    if not isinstance(given, Mapping) or set(given) != set(names):
        raise AlgebraError(f"give the {role} as a dictionary with the keys {listing(names)}")
    return {name: given[name] for name in names}


def random_rows(count: int, random: Random) -> Tensor:
    """Indices for a pool of any size."""
    generator = torch.Generator().manual_seed(random.getrandbits(32))
    return torch.randint(2**62, (count,), generator=generator, device="cpu")


def _interpretation_of(model: nn.Module) -> Any:
    if isinstance(model, Interpretation):
        return model
    if not isinstance(model, Model):
        raise AlgebraError(
            "training on terms or examples of operations needs a compiled model",
            hint="To train modules of your own as operations, pass `ad.interpret(...)`.",
        )
    if model.algebra.widths is None:
        raise AlgebraError(
            f"{model.name} has no latent space in which to learn operations",
            hint="Use `transport(...)` or `networks(...)` as its algebra.",
        )
    if not any(weights.requires_grad for weights in model.algebra.parameters()):
        raise AlgebraError(
            f"the algebra of {model.name} has no weights to learn",
            hint="Wrap it in `transport(..., flow=coupling())`.",
        )
    if not any(operation.arity for operation in model.theory.operations):
        raise AlgebraError(f"{model.theory.name} has no operation with arguments to learn")
    return model.algebra


def _functions(given: Any, theory: Theory, role: str) -> dict[str, Any]:
    """By sort, leaving out those that have None."""
    functions = {} if given is None else by_sort(given, theory, f"{role}s")
    if not all(function is None or callable(function) for function in functions.values()):
        raise AlgebraError(f"the {role} must be a function or a module")
    return {sort: function for sort, function in functions.items() if function is not None}


def _plain(value: Any) -> Any:
    """Torch refuses a list of tensors, and reads a list of arrays or a table slowly or wrongly."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
        return torch.stack(list(value))
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return np.stack(value)
    return np.array(value.to_numpy()) if hasattr(value, "to_numpy") else value


def _key(element: Any) -> Hashable:
    """Equal objects of one type share a key. One that cannot be hashed goes by its address."""
    try:
        hash(element)
    except TypeError:
        return id(element)
    # A tensor hashes by its address, but compares entry by entry.
    key: Any = id(element) if isinstance(element, Tensor) else (type(element), element)
    return key


def _lasts(key: Hashable) -> bool:
    """An address may go to another object later."""
    return not isinstance(key, int)
