"""The features of each layer of a network, worked out before any weight exists."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import factorial
from typing import NamedTuple

from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_PARAMETERS, require_few_weights
from algebra_dsl.nn.equivariant.fields import BasisPlan, Copies
from algebra_dsl.representations.spaces.diagrams import MOST_FREE_AXES, free_atoms
from algebra_dsl.representations.spaces.hidden import (
    extra_fibres,
    fibre_of,
    sites_of,
    small_regular,
    stepping_stones,
    with_fewer_axes,
)
from algebra_dsl.representations.spaces.orbits import count_orbits, in_orbits
from algebra_dsl.representations.spaces.pieces import LARGEST_SPLIT, Catalogue, Piece
from algebra_dsl.representations.spaces.space import Atom, Monomial, Space, size_of

_LARGEST_LAYER = 2**24
_SITE_POWER = 0.25
_FEWEST_SCALARS, _FEWEST_COPIES = 8, 2


class Kind(NamedTuple):
    """A kind of feature: a fibre at each site. The fibre of a scalar is None."""

    sites: Monomial
    fibre: Piece | None

    @property
    def atoms(self) -> Monomial:
        return self.sites if self.fibre is None else (*self.sites, self.fibre)


Channels = Mapping[Kind, int]
"""How many channels there are of each kind."""


def copies_of(features: Channels | Iterable[tuple[Kind, int]]) -> Copies:
    pairs = features.items() if isinstance(features, Mapping) else features
    return [(kind.atoms, channels) for kind, channels in pairs]


def describe(features: Channels) -> str:
    """As a space, in which `real(3)` is an irreducible piece of that type and size."""

    def name(atom: Atom) -> str:
        return f"{atom.type}({atom.size})" if isinstance(atom, Piece) else atom.name

    terms = (
        (count, "*".join(map(name, kind.atoms)) or "scalar") for kind, count in features.items()
    )
    return " + ".join(f"{count}*{text}" for count, text in terms)


class NetworkLayout:
    """The `layers` of features from the inputs to the outputs, and the plan of maps between them.

    An entry of `hidden` is a space, or a width from which the features are chosen. The catalogue
    knows the `others` too.
    """

    minor_share = 12
    """A minor fibre gets one channel for so many scalars."""

    def __init__(
        self, inputs: Space, outputs: Space, hidden: Sequence[Space | int], *others: Space
    ) -> None:
        self.inputs, self.outputs = in_orbits(inputs, outputs)
        given = (each for each in (*hidden, *others) if isinstance(each, Space))
        spaces = [self.inputs, self.outputs, *given]
        monomials = [atoms for space in spaces for atoms in space.terms]
        atoms = list(dict.fromkeys(atom for each in monomials for atom in each))
        chosen = any(isinstance(each, int) for each in hidden)
        regular = small_regular(atoms) if chosen else None
        self._regular = [(regular,)] if regular else []
        every = [*monomials, *self._regular]
        free = free_atoms(every, every)
        self.catalogue = Catalogue(
            [atom for atom in (*atoms, regular) if atom and atom not in free]
        )
        self.first, self.last = self.features_of(self.inputs), self.features_of(self.outputs)
        self._sites = with_fewer_axes([*self.inputs.terms, *self.outputs.terms])
        major, minor = self._choose_fibres(len(hidden))
        self._major = list(dict.fromkeys(major))
        self.minor = [each for each in dict.fromkeys(minor) if each not in self._major]
        """Fibres that get few channels, and whose products go only to major ones."""
        self.hidden = [
            self._of_width(each, not number) if isinstance(each, int) else self.features_of(each)
            for number, each in enumerate(hidden)
        ]
        for features in self.hidden:
            _require_room(features)
        layers = [self.first, *self.hidden, self.last]
        for source, target in (layers[:2], layers[-2:]):
            _require_few_weights(source, target)
        if not all(isinstance(each, int) for each in hidden):
            self.minor = []
        kinds = [kind for layer in layers for kind in layer]
        used = [each for kind in kinds for each in (kind.atoms, kind.sites)]
        self.plan = BasisPlan(self.catalogue, free, used)

    def features_of(self, space: Space) -> Channels:
        features: Counter[Kind] = Counter()
        for atoms, places in space.terms.items():
            for piece, rows in self.catalogue.split(fibre_of(atoms)).rows.items():
                features[self.kind(sites_of(atoms), piece)] += len(rows) * len(places)
        return dict(features)

    def kind(self, sites: Monomial, piece: Piece) -> Kind:
        return Kind(sites, None if piece is self.catalogue.scalar else piece)

    def _choose_fibres(self, rounds: int) -> tuple[list[Piece], list[Piece]]:
        """The major ones, and the minor ones."""
        given, wanted = fibres_of(self.first), fibres_of(self.last)
        if self._regular:
            return given, wanted
        stones = stepping_stones(self.catalogue, given, wanted, rounds)
        return [*given, *stones], [*wanted, *extra_fibres(self.catalogue, given)]

    def _of_width(self, width: int, first: bool) -> Channels:
        """`width` scalars, a third as many of each major fibre, and fewer where sites are many."""
        shares: dict[Piece | None, int] = {None: 1}
        for pieces, share in ((self._major, 3), (self.minor, self.minor_share)):
            shares.update((piece, share) for piece in pieces)
        fibres = [None, *fibres_of(self.first)] if first else shares  # Products come later.
        kinds = [Kind(sites, fibre) for sites in self._sites for fibre in fibres]
        features = {}
        for kind in (*kinds, *(Kind(sites, None) for sites in self._regular)):
            fewest = min(width, _FEWEST_COPIES if kind.fibre else _FEWEST_SCALARS)
            carried = min(width, max(self.first.get(kind, 0), self.last.get(kind, 0)))
            share = round(width / shares[kind.fibre] / size_of(kind.sites) ** _SITE_POWER)
            features[kind] = max(fewest, carried, share)
        return features


def _require_room(features: Channels) -> None:
    """A linear layer reads the permuted axes of a feature in every order."""
    size = sum(
        count * size_of(kind.atoms) * factorial(min(len(kind.sites), MOST_FREE_AXES))
        for kind, count in features.items()
    )
    if size > _LARGEST_LAYER:
        raise AlgebraError(
            f"a hidden layer needs {size:,} numbers for each example, "
            f"and the limit is {_LARGEST_LAYER:,}",
            hint="Give `hidden` smaller widths, or spaces with fewer factors.",
        )


def _require_few_weights(source: Channels, target: Channels) -> None:
    """Splitting many sites is slow, and the orbits of their pairs count the maps without it."""
    for kind in source.keys() & target.keys():
        pairs = source[kind] * target[kind]
        is_large = len(kind.sites) == 1 and pairs * kind.sites[0].size > MAX_PARAMETERS
        if is_large and kind.sites[0].size <= LARGEST_SPLIT:
            require_few_weights(pairs * count_orbits(kind.sites * 2))


def fibres_of(features: Channels) -> list[Piece]:
    return list(dict.fromkeys(kind.fibre for kind in features if kind.fibre))
