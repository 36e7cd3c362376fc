"""`Action`: a group moving data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial
from itertools import chain, groupby
from random import Random
from typing import Any

import torch

from algebra_dsl.actions.groups import Group, Motion
from algebra_dsl.actions.movers import Mover
from algebra_dsl.actions.spreads import moved_with_spreads
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.nn.trees import tensor_list
from algebra_dsl.syntax import read_word


class Action:
    """A group moving data. `ad.action` and `ad.actions` make these.

    The data is a batch: a tensor, or a tuple or dictionary of tensors. Wherever an action is
    asked for, a tuple or dictionary of actions gives each part its own, with None for a part
    that stays put. `first * second` is the action of both groups on the same data.

    Actions of one group share their elements, so the element that moved the inputs can move
    the outputs:

    >>> images = ad.action("Cyclic(4)", a=lambda x: x.rot90(1, (-2, -1)))
    >>> arrows = ad.action("Cyclic(4)", a=[[0, -1], [1, 0]])
    >>> g = images.element("a^3")
    >>> images(g, torch.ones(8, 2, 3)).shape, arrows(g, torch.tensor([[1.0, 0.0]]))
    (torch.Size([8, 3, 2]), tensor([[ 0., -1.]]))
    """

    def __init__(self, movers: Mapping[Group, Mover], name: str | None = None) -> None:
        self.movers = dict(movers)
        self.name = name or " x ".join(group.name for group in self.movers) or "no group"

    def __call__(self, element: Motion, data: Any) -> Any:
        """`data` moved by `element`. Gradients pass through, and `data` is left as it is."""
        if not isinstance(element, Motion):
            raise AlgebraError(
                f"expected an element of {self.name}, not a {type(element).__name__}",
                hint="Take one from `draw()` or `element(word)`, and pass it first.",
            )
        return moved_with_spreads(partial(self._move, element), data) if self.movers else data

    def _move(self, element: Motion, data: Any) -> Any:
        for group, steps in groupby(element, key=lambda step: step.group):
            if group in self.movers:
                data = self.movers[group].move(list(steps), data)
        return data

    def draw(self, rng: torch.Generator | None = None) -> Motion:
        """A random element, drawn with torch's CPU generator or `rng`.

        In a group of up to 1,024 elements, all but the identity are equally likely.
        """
        return self.random_element(
            Random(int(torch.randint(2**62, (), generator=rng, device="cpu")))
        )

    def random_element(self, random: Random) -> Motion:
        """`draw`, with Python's generator."""
        return Motion(chain.from_iterable(group.draw(random) for group in self.movers))

    def element(self, word: str) -> Motion:
        """The element of a word such as `"r^2 f"`, whose last letter acts first."""
        group, *others = self.movers
        if others or (theory := group.theory) is None or not theory.has_words:
            raise AlgebraError(f"{self.name} has no words", hint="Use `draw()`.")
        return group.word(read_word(word, theory))

    def trials(self, random: Random) -> list[Motion]:
        """The elements that a check tries: each generator, then products of them."""
        motions = [*chain.from_iterable(group.trials(random) for group in self.movers)]
        motions += [self.random_element(random) for _ in range(3 * (len(self.movers) > 1))]
        return sorted(motions, key=lambda motion: motion.length)

    def named(self, label: str) -> Action:
        """The action of a separate copy of the group, for a product of a group with itself.

        Actions with the same `label` move together.

        >>> rows, columns = ad.actions.permutations(1), ad.actions.permutations(2).named("columns")
        >>> rows * columns
        <Action of permutations x permutations (columns)>
        """
        movers = {}
        for group, mover in self.movers.items():
            twin = copy(group)
            twin.label, twin.name = f"{group.label or ''}/{label}", f"{group.name} ({label})"
            movers[twin] = mover
        return Action(movers)

    def pieces(self, group: Group, data: Any) -> Iterator[tuple[Mover, Any]]:
        """Each part of `data` that `group` moves, with what moves it."""
        return self.movers[group].pieces(data) if group in self.movers else iter(())

    def leaves(self, group: Group) -> list[Mover]:
        """Everything by which `group` moves some part of the data."""
        return self.movers[group].leaves() if group in self.movers else []

    def tensor_movers(self, group: Group, data: Any) -> list[Mover | None]:
        """For each tensor of `data`, what `group` moves it by, or None."""
        if group not in self.movers:
            return [None] * len(tensor_list(data))
        return self.movers[group].tensor_movers(data)

    def __mul__(self, other: Action) -> Action:
        if not isinstance(other, Action):
            return NotImplemented
        if shared := [group.name for group in other.movers if group in self.movers]:
            raise AlgebraError(
                f"both factors of this product are actions of {listing(shared)}",
                hint='To move them independently, name one: `first * second.named("columns")`.',
            )
        return Action(self.movers | other.movers, f"{self.name} x {other.name}")

    def __repr__(self) -> str:
        return f"<Action of {self.name}>"
