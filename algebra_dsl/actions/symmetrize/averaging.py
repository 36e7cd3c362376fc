"""Average over every element of a small finite group."""

from __future__ import annotations

from collections import defaultdict
from copy import copy
from functools import cached_property
from typing import Any

import torch

from algebra_dsl.actions.groups import PresentedGroup
from algebra_dsl.actions.symmetrize.stage import Function, Stage, count_of, weighted_sums
from algebra_dsl.actions.verification import verify
from algebra_dsl.kernels.exportable import is_exporting
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert


class Averaging(Stage):
    """The mean of g^-1.f(g.x) over the group."""

    group: PresentedGroup
    direction = 1
    """-1 for a right action, in which the first letter of a word acts first."""

    def oriented(self, data: Any) -> Averaging:
        pieces = [("the action", *each) for each in self.moves.pieces(self.group, data)]
        twin = copy(self)
        twin.direction = -1 if verify(self.group, pieces).on_the_right else 1
        return twin

    def __call__(self, function: Function, data: Any) -> Any:
        orbit: dict[tuple[int, ...], Any] = {(): data}
        for word in list(self._inverses)[1:]:
            ordered = word[:: self.direction]
            orbit[ordered] = self.moves(self.group.word(ordered[:1]), orbit[ordered[1:]])
        # A turned image that is not square has another shape, and needs a batch of its own.
        by_shape = defaultdict(list)
        for word, moved in orbit.items():
            by_shape[tuple(str(each.shape[1:]) for each in tensor_list(moved))].append(word)
        returned = []
        for words in by_shape.values():
            outputs = function(_joined([orbit[word] for word in words]))
            stacks = (x.unflatten(0, (len(words), count_of(data))) for x in tensor_list(outputs))
            pieces = zip(*([x[at] for at in range(len(words))] for x in stacks), strict=True)
            for word, piece in zip(words, pieces, strict=True):
                back = self._inverses[word[:: self.direction]][:: self.direction]
                returned.append(self.follows(self.group.word(back), with_tensors(outputs, piece)))
        return self._mean(returned)

    exported = __call__

    @cached_property
    def _inverses(self) -> dict[Letters, Letters]:
        """For each element's word, the shortest first, the word of its inverse."""
        words = self.group.listed or []
        keys = self.group.keys([*words, *map(invert, words)])
        by_key = dict(zip(keys, words, strict=False))
        return {word: by_key[key] for word, key in zip(words, keys[len(words) :], strict=True)}

    def _mean(self, results: list[Any]) -> Any:
        for part in zip(*map(tensor_list, results), strict=True):
            if any(each.shape[1:] != part[0].shape[1:] for each in part):
                shapes = {each.shape for each in part}
                raise self.refusal(
                    f"its outputs, moved back, have the shapes {sorted(map(list, shapes))}",
                    "Check which axes the actions move, and whether the outputs need one.",
                )
        if is_exporting():
            parts = zip(*map(tensor_list, results), strict=True)
            return with_tensors(results[0], [torch.stack(part).mean(0) for part in parts])
        count = count_of(results[0])
        owners = torch.arange(count, device="cpu").repeat(len(results))
        return weighted_sums(
            _joined(results), owners, torch.ones_like(owners).double() / len(results), count
        )


def _joined(batches: list[Any]) -> Any:
    parts = zip(*map(tensor_list, batches), strict=True)
    return with_tensors(
        batches[0], [torch.cat(part) if part[0].ndim else part[0] for part in parts]
    )
