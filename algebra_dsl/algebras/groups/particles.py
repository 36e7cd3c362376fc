"""`particles(...)`: a network on sets of any size that commutes with the group."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.ready import permutations, translations
from algebra_dsl.actions.spaces import space_action
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.space_arguments import SpaceArguments, require_varying
from algebra_dsl.algebras.shared.space_laws import SpaceLaws
from algebra_dsl.errors import AlgebraError, Span, pointing_at
from algebra_dsl.laws.interpretation import Property, Verdict
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.modes import untraced
from algebra_dsl.nn.particles.baseline import Baseline
from algebra_dsl.nn.particles.network import ParticleNetwork
from algebra_dsl.nn.particles.reading import SetReader
from algebra_dsl.nn.particles.sets import ListedSets, Sets, StackedSets, picked
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.reading import read_space
from algebra_dsl.representations.spaces.space import Space, scalars
from algebra_dsl.theory.models import Call

DEFAULT_HIDDEN = (48, 48)

_MOST_ROUNDS, _WIDEST, _LARGEST_POSITION = 32, 4_096, 64
_CHECKED_SETS, _CHECKED_PARTICLES = 8, 5
_USUAL_NEIGHBOURS, _MOST_ADAPTED_PAIRS = 50, 2**17


class ParticleSpaces(NamedTuple):
    """One that is left out has the size 0."""

    position: Space
    inputs: Space
    outputs: Space
    totals: Space

    @property
    def row(self) -> Space:
        return self.position + self.inputs

    @property
    def results(self) -> Space:
        return self.outputs + self.totals


class Particles(SpaceLaws):
    """Gives the `outputs` in the layout of the inputs, the `totals` `[batch, size]`, or both."""

    def __init__(self, names: NamedSpaces, spaces: ParticleSpaces, network: ParticleNetwork):
        super().__init__(names.theory, (spaces.row + spaces.results).atoms, names.proved)
        self.spaces, self.network = spaces, network
        self.train_defaults = {"optimizer": "soap", "clip": 1.0, "rate": 0.01, "weight_decay": 0.05}
        self.feature_size = spaces.totals.size or spaces.outputs.size
        parts = zip(("the position", "the inputs"), spaces, strict=False)
        self.input_layout = ", then ".join(f"{name} `{x.text}`" for name, x in parts if x.size)
        self.baseline = Baseline(spaces.row, spaces.position.size, spaces.totals, by_kind=False)
        self.spreads = ConstantTable(np.ones(2))
        """Of the targets for each particle and for each set: the units of their errors."""
        self.has_readout, self.gives_both = False, bool(spaces.outputs.size and spaces.totals.size)

    @property
    def is_potential(self) -> bool:
        return self.baseline.by_kind

    def accept_task(self, call: Call) -> None:
        spaces = self.spaces
        if call.name == "classification" and (spaces.results.atoms or self.gives_both):
            message = "classes are scored by scalars, in `outputs` or in `totals` but not in both"
            raise AlgebraError(message, call.span, "For 3 classes, write `totals=3*scalar`.")
        if call.name != "potential":
            return
        if not spaces.position.size or spaces.results.size != 1 or () not in spaces.totals.terms:
            message = "a potential needs a `position`, `totals=scalar` and no `outputs`"
            raise AlgebraError(message, call.span, "The forces are the gradient of that total.")
        self.baseline = Baseline(spaces.row, spaces.position.size, spaces.totals, by_kind=True)
        self.train_defaults = {**self.train_defaults, "rate": 0.015, "weight_decay": 0.001}

    def accept_readout(self, call: Call) -> None:
        if self.spaces.outputs.size or self.spaces.totals.atoms or self.is_potential:
            raise AlgebraError(
                "a readout can follow only `totals` that are scalars, and no potential",
                call.span,
                "Leave it out, and put the targets in `outputs` or `totals`.",
            )
        self.has_readout = True

    def prepare(self, inputs: Any) -> Any:
        """A plain tensor stays one, for `vmap` and for export."""
        sets = self.read(inputs)
        is_plain = isinstance(sets, StackedSets) and sets.mask is None
        return sets.shaped(sets.rows) if is_plain else sets

    def read(self, inputs: Any) -> Sets:
        dimension, layout = self.spaces.position.size, self.input_layout or ""
        sizes = dimension, dimension + self.spaces.inputs.size, self.network.pairs.edges
        return untraced(SetReader(*sizes, layout, self.anchor).read)(inputs)

    def represent(self, prepared: Any) -> Any:
        if not isinstance(sets := prepared, Sets):
            sets = StackedSets(prepared.flatten(0, 1), prepared.shape[0], prepared.shape[1])
        outputs, totals = self.run(sets)
        if not self.spaces.outputs.size:
            return totals
        return (sets.shaped(outputs), totals) if self.gives_both else sets.shaped(outputs)

    def features(self, embedded: Any) -> Any:
        return embedded

    def run(self, sets: Sets) -> tuple[Tensor, Tensor]:
        """The outputs `[particles, size]` and the totals `[sets, size]`."""
        outputs, totals = self.learned(sets)
        if self.spaces.totals.size:
            totals = totals + self.baseline(sets, totals.dtype)
        return outputs, totals

    def exact_baseline(self, sets: ListedSets) -> Tensor:
        """In float64 on the CPU."""
        return self.baseline(replace(sets, rows=sets.rows.cpu()), torch.float64)

    def learned(self, sets: Sets, positions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`run`, without the baseline."""
        dtype, size = self.anchor.dtype, self.spaces.outputs.size
        values = self.network(sets, dtype, positions)
        return values[:, :size].to(dtype), sets.summed(values[:, size:]).to(dtype)

    def energies_and_forces(self, sets: Sets) -> tuple[Tensor, Tensor]:
        """The energies lack the baseline. Both have gradients if those are on."""
        trains = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.enable_grad():
            positions = sets.rows[:, : self.spaces.position.size].detach().clone().requires_grad_()
            _, energies = self.learned(sets, positions)
            (slopes,) = torch.autograd.grad(energies.sum(), positions, create_graph=trains)
        return energies if trains else energies.detach(), -slopes.to(energies.dtype)

    def pair_counts(self, sets: ListedSets) -> np.ndarray:
        """About how many pairs meet in each set, by which its cost is judged."""
        counts = sets.edge_counts
        if sets.edges is None and self.network.cutoff:
            counts = np.minimum(counts, _USUAL_NEIGHBOURS * sets.sizes)
        return counts + sets.sizes

    @torch.no_grad()
    def adapt_to(self, sets: ListedSets, each: Tensor | None, totals: Tensor | None) -> None:
        """Take the units from training examples. With a potential, `each` holds the forces.

        Targets that are None, as classes are, leave their outputs at a size of about 1.
        """
        sets = replace(sets, rows=sets.rows.cpu().double())
        network, spaces = deepcopy(self.network).cpu(), self.spaces
        baseline = Baseline(
            spaces.row, spaces.position.size, spaces.totals, self.is_potential
        ).cpu()
        stride = -(-int(self.pair_counts(sets).sum()) // _MOST_ADAPTED_PAIRS)
        network.adapt(sets, sets.take(np.arange(0, len(sets), stride))[0])
        each, totals = (None if x is None else x.cpu().double() for x in (each, totals))
        sizes = torch.from_numpy(sets.sizes)[:, None].double()
        if totals is not None:
            baseline.adapt(sets, totals)
            totals = totals - baseline(sets, torch.float64)
        spreads = [_spread(each), _spread(totals)]
        signs = 1.0 - 2 * (torch.arange(len(sets.rows), device="cpu")[:, None] % 2).double()
        shares = signs.expand(-1, spaces.totals.size) / sizes.mean()
        if self.is_potential:
            root = sizes.mean().sqrt()
            energy = spreads[1] / root if each is None else spreads[0] * network.length
            rows, spreads[1] = signs * energy, energy * root
        else:
            shares = shares if totals is None else picked(totals / sizes, sets.owners)
            outputs = signs.expand(-1, spaces.outputs.size) if each is None else each
            rows = torch.cat([outputs, shares], 1)
        network.adapt_outputs(rows)
        self.network.load_state_dict(network.state_dict())
        self.baseline.load_state_dict(baseline.state_dict())
        self.spreads.assign(torch.stack(spreads))

    def correct_baseline(self, sets: ListedSets, totals: Tensor) -> None:
        """`totals` are what the network leaves of the targets."""
        baseline = deepcopy(self.baseline).cpu()
        baseline.adapt(replace(sets, rows=sets.rows.cpu().double()), totals.cpu().double())
        self.baseline.load_state_dict(baseline.state_dict())

    def properties(self) -> tuple[Property, ...]:
        built = {
            "equivariance": "each layer is a verified equivariant map, or acts only on invariants "
            "and permuted coordinates",
            "permutations": "all particles share their weights, and meet only in sums",
            "translations": "only differences of positions are seen",
        }
        claims = [self._moved, self._reordered, self._translated]
        added = zip(built.items(), claims[: 2 + bool(self.spaces.position.size)], strict=False)
        own = (Property(name, Verdict(True, reason), claim) for (name, reason), claim in added)
        return (*super().properties(), *own)

    def describe(self) -> dict[str, Any]:
        spaces = {name: each.text for name, each in self.spaces._asdict().items() if each.size}
        cutoff = {"cutoff": self.network.cutoff} if self.network.cutoff else {}
        precision = {} if self.network.keeps_lengths else {"computed in": "float64"}
        return spaces | cutoff | {"hidden": self.network.description} | precision

    def _moved(self, rng: torch.Generator) -> Equivariance:
        names, spaces = NamedSpaces(self.theory), self.spaces
        follows = {name: space_action(names, x) for name, x in self._checked_spaces().items()}
        return Equivariance(self._parts, space_action(names, spaces.row), self._drawn(rng), follows)

    def _reordered(self, rng: torch.Generator) -> Equivariance:
        follows = {x: permutations() if x == "outputs" else None for x in self._checked_spaces()}
        return Equivariance(self._parts, permutations(), self._drawn(rng), follows)

    def _translated(self, rng: torch.Generator) -> Equivariance:
        size, rows = self.spaces.position.size, self._drawn(rng)
        rows = rows if rows.is_mps else rows.double()  # Far away, float32 would merge the points.
        parts = [each for each in rows.tensor_split([size], -1) if each.numel()]
        return Equivariance(
            lambda *parts: self._parts(torch.cat(parts, -1)),
            (translations(size), None)[: len(parts)],
            tuple(parts),
        )

    def _checked_spaces(self) -> dict[str, Space]:
        _, _, outputs, totals = self.spaces
        parts = {"outputs": outputs, "totals": totals, "baseline": totals}
        return {name: space for name, space in parts.items() if space.size}

    def _parts(self, rows: Tensor) -> dict[str, Tensor]:
        """The baseline stands apart, since its size would hide an error in the rest."""
        sets = StackedSets(rows.flatten(0, 1), rows.shape[0], rows.shape[1])
        outputs, totals = self.learned(sets)
        parts = {"outputs": sets.shaped(outputs), "totals": totals}
        parts["baseline"] = self.baseline(sets, totals.dtype)
        return {name: parts[name] for name in self._checked_spaces()}

    @torch.no_grad()
    def _drawn(self, rng: torch.Generator) -> Tensor:
        sets = self.network.sample(_CHECKED_SETS, _CHECKED_PARTICLES, rng, self.anchor)
        return sets.shaped(sets.rows)


def build(call: Call, context: Context) -> Particles:
    given = SpaceArguments(call, context)
    arguments, names = given.arguments, given.names
    *parts, edges = (
        read_space(arguments.expression(name), names) if name in arguments else scalars(0)
        for name in (*ParticleSpaces._fields, "edges")
    )
    spaces = ParticleSpaces(*parts)
    cutoff = arguments.number("cutoff", None, least=1e-15, most=1e15)
    hidden = arguments.integers("hidden", DEFAULT_HIDDEN, most=_WIDEST)
    given.require_all_used()
    for first, second in (("position", "inputs"), ("outputs", "totals")):
        if first not in arguments and second not in arguments:
            message = f"`{call.name}` needs `{first}`, `{second}` or both"
            raise AlgebraError(message, call.span, f"Write `{first}=vector`, for example.")
    if not 0 < len(hidden) <= _MOST_ROUNDS:
        message = f"`hidden` lists the widths of 1 to {_MOST_ROUNDS} rounds"
        raise AlgebraError(message, arguments.span("hidden"))
    if spaces.position.size > _LARGEST_POSITION:
        message = f"a position has at most {_LARGEST_POSITION} coordinates"
        raise AlgebraError(message, arguments.span("position"), "Put the others in `inputs`.")
    if edges.atoms:
        raise AlgebraError("`edges` can carry only scalars", arguments.span("edges"))
    if cutoff is not None:
        _require_distances(spaces.position, names, arguments.span("cutoff"))

    def trial(twin: ParticleNetwork, rng: torch.Generator) -> Tensor:
        like = torch.empty(0, dtype=torch.float64)
        return twin(twin.sample(2, _CHECKED_PARTICLES, rng, like), like.dtype)

    with pointing_at(call.span), torch.device("cpu"):
        network = ParticleNetwork(*spaces[:2], spaces.results, hidden, cutoff, edges.size)
        text = " + ".join(each.text for each in spaces[:2] if each.size)
        context.remember(
            f"outputs vary@{context.place(call)}",
            lambda: require_varying(network, trial, text, spaces.results, call.span),
        )
    algebra = Particles(names, spaces, network)
    return algebra.to(algebra.anchor.device)


def _require_distances(position: Space, names: NamedSpaces, span: Span) -> None:
    """A cutoff is equivariant only if the group keeps the distances in the user's coordinates."""
    if not position.size:
        raise AlgebraError("a `cutoff` needs a `position`", span, "Write `position=vector`.")
    flows, elements = np.split(position.matrices(names.count, names.continuous), [names.continuous])
    skew = np.abs(flows + flows.mT).max((1, 2)) <= 1e-12 * np.abs(flows).max((1, 2))
    if not (skew.all() and np.allclose(elements @ elements.mT, np.eye(position.size), 0, 1e-12)):
        raise AlgebraError(
            f"{names.theory.name} changes the distances between positions, "
            "so a `cutoff` would break its symmetry",
            span,
            "Leave it out, use orthonormal coordinates, or say by edges who meets whom.",
        )


def _spread(values: Tensor | None) -> Tensor:
    one = torch.ones((), dtype=torch.float64, device="cpu")
    spread = one if values is None else (values - values.mean(0)).square().mean().sqrt()
    return spread if spread > 0 else one
