"""Sets with their targets, which are given for each particle, for each set, or for both."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.groups.particles import Particles
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import LOSSES, Task
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.particles.reading import has_names
from algebra_dsl.nn.particles.sets import ListedSets, picked
from algebra_dsl.nn.trees import children
from algebra_dsl.training import targets
from algebra_dsl.training.targets import ExampleError
from algebra_dsl.training.tasks import IGNORED

_PAIRS_AT_ONCE = 2**14
_EITHER = "Either part may be None."
_IN_GRAPHS = {"energies": ("energy", "y"), "forces": ("forces", "force")}


class SetExamples(NamedTuple):
    """Numbers are in float64 on the CPU. Targets that are not given have no columns."""

    sets: ListedSets
    of_particles: Tensor
    of_sets: Tensor

    @staticmethod
    def joined(parts: Sequence[SetExamples]) -> SetExamples:
        sets, *columns = zip(*parts, strict=True)
        return SetExamples(ListedSets.joined(sets), *map(torch.cat, columns))

    def take(self, rows: Tensor) -> SetExamples:
        sets, particles = self.sets.take(chosen := rows.cpu().numpy())
        return SetExamples(sets, picked(self.of_particles, particles), picked(self.of_sets, chosen))


class SetExampleReader:
    """The first examples settle the `task`, if nothing names it. Later ones may add `classes`."""

    def __init__(self, model: Model, task: Task | None) -> None:
        self.model, self.algebra = model, cast(Particles, model.algebra)
        self.task, self.classes = task, model.record.classes
        self.names = ("targets", "targets")
        """Of the targets for each particle, and of those for each set."""
        if self.algebra.is_potential or self.algebra.gives_both:
            self.names = (
                ("outputs", "totals") if self.algebra.gives_both else ("forces", "energies")
            )

    def read(self, inputs: Any, wanted: Any) -> SetExamples:
        sets, spaces = self.algebra.read(inputs).listed(), self.algebra.spaces
        values = None if sets.edge_values is None else sets.edge_values.detach()
        sets = replace(sets, rows=sets.rows.detach(), edge_values=values)
        wanted = self._from_graphs(inputs) if wanted is None else wanted
        if self.algebra.is_potential:
            whole, each = _pair(wanted, "(energies, forces)")
        elif self.algebra.gives_both:
            each, whole = _pair(wanted, "(outputs, totals)")
        else:
            each, whole = (None, wanted) if spaces.totals.size else (wanted, None)
        first, second = self.names
        each = None if each is None else _by_particle(sets, each, first)
        whole = None if whole is None else _by_set(sets, whole, second)
        return SetExamples(
            sets,
            self._encoded(each, spaces.outputs.size or spaces.position.size, sets.owners, first),
            self._encoded(whole, self.model.out_size, range(len(sets)), second),
        )

    def _encoded(self, values: np.ndarray | None, width: int, owners: Any, name: str) -> Tensor:
        """`values` is `[rows, columns]`, and `owners` has the example of each row."""
        if values is None:
            return torch.empty(len(owners), 0, dtype=torch.float64, device="cpu")
        is_text = values.dtype.kind not in "biuf"
        if self.task is None:
            kind = "classification" if is_text or values.shape[1] == 1 < width else "regression"
            self.task = Task(kind, LOSSES[kind][0])
        if self.task.kind == "classification":
            return self._indices(values, width, owners)
        if is_text or values.shape[1] != width:
            found = "are not numbers" if is_text else f"have {values.shape[1]} numbers each"
            hint = "For class labels, write `task classification`."
            raise AlgebraError(f"the {name} {found}, and the model gives {width}", hint=hint)
        for row in np.flatnonzero(~np.isfinite(values).all(1))[:1]:
            found = "NaN" if np.isnan(values[row]).any() else "an infinity"
            raise ExampleError(name, owners[row], f"holds {found}", "Mend or remove that example.")
        return torch.from_numpy(values.astype(np.float64))

    def _indices(self, labels: np.ndarray, width: int, owners: Any) -> Tensor:
        if self.algebra.spaces.results.atoms:
            raise AlgebraError("classes are scored by scalars, and these outputs are not")
        try:
            rows = targets.label_rows(labels.tolist(), per_position=False)
        except ExampleError as error:
            raise ExampleError("targets", owners[error.row], error.cause, error.hint) from None
        found = set(chain.from_iterable(rows)) - {IGNORED}
        self.classes = targets.assign_outputs(found, self.classes or [], max(width, 2))
        return targets.class_indices(rows, self.classes).values[:, None]

    def _from_graphs(self, inputs: Any) -> Any:
        graphs = inputs if isinstance(inputs, list | tuple) else [inputs]

        def found(*names: str) -> Any:
            parts = [(children(each) or {}) if has_names(each) else {} for each in graphs]
            for name in (x for x in names if all(each.get(x) is not None for each in parts)):
                return [each[name] for each in parts] if graphs is inputs else parts[0][name]
            return None

        is_potential = self.algebra.is_potential
        parts = [found(*names) for names in (_IN_GRAPHS.values() if is_potential else [["y"]])]
        if all(each is None for each in parts):
            hint = "Write `fit(model, inputs, targets)`, or give each graph its `y`."
            raise AlgebraError("there are no targets", hint=hint)
        return tuple(parts) if is_potential else parts[0]


def in_parts(algebra: Particles, sets: ListedSets) -> Iterator[Tensor]:
    """The numbers of the sets, in runs that fit in memory."""
    parts = algebra.pair_counts(sets).cumsum() // _PAIRS_AT_ONCE
    rows = torch.arange(len(sets), device="cpu")
    return iter(rows.tensor_split((np.flatnonzero(np.diff(parts)) + 1).tolist()))


def _pair(wanted: Any, form: str) -> tuple[Any, Any]:
    is_pair = isinstance(wanted, tuple | list) and len(wanted) == 2
    if not is_pair or (wanted[0] is None and wanted[1] is None):
        raise AlgebraError(f"the targets of this model are a pair `{form}`", hint=_EITHER)
    return wanted[0], wanted[1]


def _by_set(sets: ListedSets, values: Any, name: str) -> np.ndarray:
    array = _array(values, name)
    if len(array) != len(sets):
        raise AlgebraError(f"there are {len(sets):,} sets but {len(array):,} {name}")
    return array.reshape(len(sets), -1)


def _by_particle(sets: ListedSets, values: Any, name: str) -> np.ndarray:
    """They are laid out as the inputs are, or are a list with those of each set."""
    values = values if isinstance(values, list | tuple) else _array(values, name)
    is_listed = sets.shape is None or (len(sets.shape) == 1 and len(values) != sets.shape[0])
    if is_listed and len(values) == len(sets):
        parts = [_array(each, f"{name}[{at}]") for at, each in enumerate(values)]
        for at, (part, size) in enumerate(zip(parts, sets.sizes, strict=True)):
            if len(part) != size or part.size * len(parts[0]) != parts[0].size * size:
                cause = f"has the shape {list(part.shape)}, for a set of {size:,} particles"
                raise ExampleError(name, at, cause, "Give each particle a row of the same width.")
        return np.concatenate([each.reshape(len(each), -1) for each in parts])
    shape = sets.shape or (len(sets.rows),)
    if (array := _array(values, name)).shape[: len(shape)] != shape:
        raise AlgebraError(
            f"the {name} have the shape {list(array.shape)}, for {len(sets):,} sets "
            f"of {len(sets.rows):,} particles in all",
            hint="Give a row for each particle, laid out as the inputs are.",
        )
    rows = array.reshape(int(np.prod(shape)), -1)
    return rows if sets.places is None else rows[sets.places]


def _array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return np.atleast_1d((values.double() if values.is_floating_point() else values).numpy())
    if isinstance(values, np.ndarray):
        return np.atleast_1d(values)
    try:
        rows = targets.as_rows(values)
        array = np.array(rows)
    except ValueError:
        raise AlgebraError(f"the {name} differ in their shapes") from None
    return array if array.dtype.kind in "biuf" else np.array(rows, object)
