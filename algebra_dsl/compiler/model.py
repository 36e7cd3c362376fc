"""A compiled model: an algebra, its ledger and a readout."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from typing import Any, Self

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.base import Algebra, Features
from algebra_dsl.algebras.defaults import Defaults, keeping_defaults
from algebra_dsl.compiler.ledger import Ledger, build_ledger
from algebra_dsl.compiler.readout import build_readout
from algebra_dsl.compiler.settings import TrainSettings, read_task, read_train_settings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.json_values import strict_json
from algebra_dsl.laws.interpretation import Latents
from algebra_dsl.nn.constants import read_integer_tables
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.theory import Term, Theory
from algebra_dsl.theory.models import Call, ModelSpec


@dataclass(frozen=True)
class Origin:
    """All that it takes to compile the model again."""

    name: str
    models: dict[str, ModelSpec]
    """Its own block, and those that it borrows an algebra from."""
    seed: int
    notes: dict[str, Any] = field(default_factory=dict)
    """The results of searches."""
    defaults: Defaults = field(default_factory=dict)


@dataclass
class TrainingRecord:
    """What training has to say of a model, in JSON values; saved with it."""

    columns: list[str] | None = None
    """The names of the target columns."""
    classes: list[Any] | None = None
    """The label of each output of a classifier, as it stood in the data."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """One entry for each epoch."""
    metrics: dict[str, Any] = field(default_factory=dict)
    inputs: list[str] | None = None
    """The names of the input columns."""
    codes: list[list[str] | None] | None = None
    """For each input column that was made one-hot, its codes in order."""


class Model(nn.Module):
    """A compiled model block. It is an ordinary module, which `Program.compile` makes.

    Words are a list of strings, a list of lists of integers, or an integer tensor
    `[batch, length]`, in which generator k is k, its inverse is -k, and 0 pads. Other inputs are
    described with their algebra. In a loop of your own, add `law_loss()` to your loss.

    Attributes:
        ledger: for each law, whether it is `exact`, `regularized` or only `checked`, and why.
        algebra: the part that turns inputs into features.
        readout: the part that turns features into the outputs `[batch, out_size]`.
        record: the `metrics`, `history`, `classes` and `columns` of its training.

    >>> text = "model M of Sym(3) { algebra representation() readout linear(out=5) }"
    >>> model = ad.parse(text).compile()
    >>> model(["s1 s2", "s2"]).shape, model.ledger["braid"].status
    (torch.Size([2, 5]), 'exact')
    """

    def __init__(self, spec: ModelSpec, algebra: Algebra[Any], origin: Origin) -> None:
        super().__init__()
        self.spec = spec
        self.origin = origin
        self.record = TrainingRecord()
        self.task = read_task(spec.task)
        if spec.task is not None:
            algebra.accept_task(spec.task)
        self.settings = read_train_settings(
            spec.train or Call("train", (), (), spec.span),
            TrainSettings().override(**algebra.train_defaults),
        )
        self.algebra = algebra
        self.invariant = _build_invariant(spec, algebra)
        self.feature_size = algebra.feature_size if self.invariant is None else self.invariant.size
        if spec.readout is not None:
            algebra.accept_readout(spec.readout)
        self.readout, self.out_size = build_readout(spec.readout, self.feature_size)
        self.ledger: Ledger = build_ledger(spec, algebra)
        self.register_load_state_dict_pre_hook(read_integer_tables)
        self.register_load_state_dict_post_hook(_follow_loaded_weights)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def theory(self) -> Theory:
        return self.spec.theory

    @property
    def arguments(self) -> dict[str, Any]:
        """The value that each parameter of its block took."""
        return strict_json(dict(self.spec.arguments))

    def forward(self, inputs: Any) -> Tensor:
        """`[batch, out]`."""
        return self.readout(self.features(inputs))

    def features(self, inputs: Any) -> Tensor:
        """What the readout sees, `[batch, feature_size]`."""
        return self.features_of(self.algebra.embed(self.algebra.prepare(inputs)))

    def represent(self, inputs: Any) -> Any:
        """The element of each input; for words, matrices `[batch, dim, dim]`."""
        return self.algebra.represent(self.algebra.prepare(inputs))

    def prefixes(self, words: Any) -> Tensor:
        """The output after every letter, `[batch, length, out]`.

        A model of operations on vectors also takes vectors `[batch, length, dim]` to multiply.
        """
        embedded = self.algebra.embed_prefixes(self.algebra.prepare_sequences(words))
        return self.readout(self.features_of(embedded))

    def evaluate(self, term: str | Term, /, **values: Any) -> Any:
        """The value of `term`, with a batch of elements for each of its variables."""
        return self.algebra.value_of(term, values)

    def act(self, elements: Any, vectors: Any) -> Tensor:
        """`M(element) @ vector`, for vectors `[..., dim]`. The leading axes are broadcast.

        Elements are letters `[..., length]` or floats `[..., generators]`. A row of floats stands
        for the exponential of that combination of the generators' logarithms.
        """
        return self.algebra.act(elements, vectors)

    def states(self, steps: Any, start: Any) -> Tensor:
        """`start @ M(prefix)` after every step, `[batch, length, dim]`.

        Steps are letters `[batch, length]` or floats `[batch, length, generators]`, as for `act`.
        The start is `[dim]` or `[batch, dim]`, so the last states of one call can start the next.
        """
        return self.algebra.states(steps, start)

    def law_loss(self, latents: Latents | None = None, *, step: int | None = None) -> Tensor:
        """The weighted error of the regularized laws, a scalar; zero if there are none.

        Variables are drawn from `latents`, or at random without them. Given the training
        `step`, a law with `every=k` counts only at every k-th.
        """
        return self.algebra.penalty(self.ledger.weights(step), latents)

    def update_ledger(self) -> None:
        """Ask the algebra for its verdicts again, after its generators were fixed or freed."""
        with cpu_by_default(), keeping_defaults(self.origin.defaults):
            self.ledger = build_ledger(self.spec, self.algebra)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to `folder`. A model already there stays whole until this one is."""
        from algebra_dsl.compiler.saving import save_model

        save_model(self, folder)

    def features_of(self, embedded: Any) -> Tensor:
        """`features`, given what the algebra's `embed` or `embed_prefixes` made."""
        if self.invariant is None:
            return self.algebra.features(embedded)
        # Traces may come back wider than the readout: complex ones, and those that cancel.
        return self.invariant(embedded).to(self.algebra.anchor.dtype)

    def _repr_html_(self) -> str:
        """For a notebook."""
        weights = sum(each.numel() for each in self.parameters())
        epochs = len(self.record.history)
        return (
            f"<p><strong>{escape(self.name)}</strong> of {escape(self.theory.name)}: "
            f"<code>{escape(self.spec.algebra.name)}</code>, {weights:,} weights, "
            f"{self.feature_size:,} features to {self.out_size:,} outputs, "
            f"{f'trained for {epochs:,} epochs' if epochs else 'not trained'}</p>"
            f"{self.ledger._repr_html_()}"
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        if not self.algebra.takes_complex and fn(self.algebra.anchor).is_complex():
            raise AlgebraError(
                f"`{self.spec.algebra.name}` cannot be cast to complex numbers",
                hint="Keep a real dtype. Given matrices may have complex entries in any dtype.",
            )
        # Tensors that are made in inference mode could never be trained again.
        with torch.inference_mode(False):
            return super()._apply(fn, recurse)


def _build_invariant(spec: ModelSpec, algebra: Algebra[Any]) -> Features | None:
    if len(spec.invariants) > 1:
        raise AlgebraError("a model takes one `invariant`", spec.invariants[1].span, "Keep one.")
    return algebra.invariant(spec.invariants[0]) if spec.invariants else None


def _follow_loaded_weights(model: Model, _keys: Any) -> None:
    """With `assign=True` the weights bring a device and a dtype, which the anchors must take."""
    anchor = model.algebra.anchor
    places = {(each.device, each.dtype) for each in model.parameters()}
    if not places and anchor.is_meta:
        tables = (each.device for each in model.buffers() if not each.is_meta)
        places = {(next(tables, torch.device("cpu")), anchor.dtype)}
    if len(places) == 1 and places != {(anchor.device, anchor.dtype)}:
        [(device, dtype)] = places
        model._apply(lambda x: x if x.numel() else torch.empty(x.shape, dtype=dtype, device=device))
    model.update_ledger()
