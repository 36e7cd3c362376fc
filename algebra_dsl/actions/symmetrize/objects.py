"""Among the outputs, a distribution is averaged by its parameters, and a cache is dropped."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from torch.distributions import Distribution, Independent, MultivariateNormal
from torch.distributions.utils import lazy_property

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import COVARIANCE, Located, attributes_of, children, map_leaves, rebuilt


class _Parameters(dict[str, Any]):
    make: Callable[..., Any]


class _LocatedParameters(_Parameters, Located):
    pass


def opened(outputs: Any) -> Any:
    """With the parameters of each distribution in its place."""
    return map_leaves(_opened, outputs)


def closed(outputs: Any) -> Any:
    """The inverse of `opened`."""
    if (parts := children(outputs)) is None:
        return outputs
    parts = {key: closed(part) for key, part in parts.items()}
    is_open = isinstance(outputs, _Parameters)
    return outputs.make(**parts) if is_open else rebuilt(outputs, parts.values())


def _opened(leaf: Any) -> Any:
    kind: Any = type(leaf)
    if isinstance(leaf, Tensor) or not attributes_of(leaf):
        return leaf
    if "Cache" in kind.__name__:  # It belongs to one of several calls.
        return None
    if kind is Independent:
        found = _Parameters(base_distribution=_opened(leaf.base_dist))
        found.make = partial(kind, reinterpreted_batch_ndims=leaf.reinterpreted_batch_ndims)
        return found
    names = set(inspect.signature(kind).parameters) - {"validate_args"}
    if not isinstance(leaf, Distribution) or not names <= set(leaf.arg_constraints):
        raise AlgebraError(
            f"the module returned a {kind.__name__}, which cannot be averaged",
            hint="Symmetrize the tensors that it is made of, and build it afterwards.",
        )
    # Of `probs` and `logits`, and the like, the one that was given.
    lazy = {name for name in names if isinstance(getattr(kind, name, None), lazy_property)}
    given = [*sorted(names - lazy), *[name for name in vars(leaf) if name in lazy][:1]]
    if {"probs", "logits"} <= set(given):
        given.remove("probs")
    if kind is MultivariateNormal:
        given = ["loc", COVARIANCE]
    holder = _LocatedParameters if "loc" in given else _Parameters
    found = holder({name: getattr(leaf, name).clone() for name in given})
    found.make = kind
    return found
