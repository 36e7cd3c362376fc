"""The call of an algebra whose arguments are spaces, and whose other keywords name more."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.literals import read_array
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, AlgebraWarning, Span, listing, pointing_at, suggest
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.representations.spaces.irreps import irreps_as_text
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.reading import read_space
from algebra_dsl.representations.spaces.space import Space
from algebra_dsl.theory import models
from algebra_dsl.theory.models import Call, Expression, Items, Name

_UNCHANGED = 1e-11


class SpaceArguments:
    """`arguments` has those of its signature, and `names` knows what the other keywords define."""

    def __init__(self, call: Call, context: Context) -> None:
        parameters = parameters_of(call, context.theory)
        call = _with_bound_texts(call, context)
        standard = tuple(keyword for keyword in call.keywords if keyword.name in parameters)
        self.arguments = Arguments(replace(call, keywords=standard), *parameters)
        with pointing_at(call.span):
            self.names = NamedSpaces(
                context.theory,
                lambda key, search: context.remember(f"{key}@{context.place(call)}", search),
            )
        self._parameters = parameters
        self._given = {each.name: each for each in call.keywords if each not in standard}
        for name, keyword in self._given.items():
            with pointing_at(keyword.span):
                self.names.define(name, partial(_given_space, keyword.value, self.names, context))
        for name in self._given if len(self.arguments.given) < 2 else ():
            if (hint := suggest(name, parameters)).startswith("Did"):
                message = f"`{call.name}` has no argument `{name}`"
                raise AlgebraError(message, self._given[name].span, hint)

    def require_all_used(self) -> None:
        for name in self.names.unused:
            raise AlgebraError(
                f"`{self.arguments.call.name}` has no argument `{name}`, "
                "and no space uses that name",
                self._given[name].span,
                suggest(name, self._parameters),
            )


@torch.no_grad()
def require_varying(
    network: nn.Module,
    run: Callable[[Any, torch.Generator], Tensor],
    inputs: str,
    outputs: Space,
    span: Span,
) -> bool:
    """Refuse a summand of the outputs that no weights make depend on the inputs.

    `run` gives some rows of outputs of a copy of the network, for random inputs. Single entries of
    a tensor only get a warning: the group may force them, and they can't be left out.
    """
    trial, rng = deepcopy(network).double(), torch.Generator().manual_seed(0)
    for weights in trial.parameters():
        weights.copy_(2 * weights if weights.any() else torch.rand(weights.shape, generator=rng))
    values = run(trial, rng)
    fixed = (values - values[0]).abs().amax(0) < _UNCHANGED
    if not fixed.any():
        return True
    state = "zero" if values[:, fixed].abs().max() < _UNCHANGED else "constant"
    hint = (
        f"Nothing that the hidden layers can make of `{inputs}` moves as these outputs must.\n"
        "Check both spaces and the group, or give `hidden` more layers or other spaces."
    )
    columns = listing(str(at + 1) for at in fixed.nonzero()[:, 0].tolist())
    which = "s" if fixed.all() else f"{'s' * (int(fixed.sum()) > 1)} {columns}"
    message = f"the output{which} can only be {state}"
    if any(fixed.numpy()[places].all(1).any() for places in outputs.terms.values()):
        raise AlgebraError(message, span, hint)
    warnings.warn(AlgebraWarning(message, span, hint), stacklevel=2)
    return False


def _with_bound_texts(call: Call, context: Context) -> Call:
    """A name that is bound to a space's text, or to an `Irreps` of e3nn, stands for that text."""

    def resolved(value: Expression) -> Expression:
        if isinstance(value, Items):
            return replace(value, values=tuple(map(resolved, value.values)))
        text = irreps_as_text(context.bindings.get(value.text)) if isinstance(value, Name) else None
        return models.Constant(text, value.span) if isinstance(text, str) else value

    keywords = tuple(replace(each, value=resolved(each.value)) for each in call.keywords)
    return replace(call, positional=tuple(map(resolved, call.positional)), keywords=keywords)


def _given_space(value: Expression, names: NamedSpaces, context: Context) -> Any:
    """The matrices or the space that a keyword gives."""
    if isinstance(value, Items) or (isinstance(value, Name) and value.text in context.bindings):
        return read_array(value, context.bindings)
    if not isinstance(value, Call) or value.name == "dual":
        return read_space(value, names)
    algebra = context.algebra(value)
    if not isinstance(algebra, GeneratorMatrices) or algebra.learns:
        raise AlgebraError(
            "a space needs fixed matrices", value.span, "Write `representation(...)`."
        )
    matrices = algebra.cpu().double().generator_matrices().numpy()
    return np.array([*matrices, *getattr(algebra, "discrete", ())])
