"""Long inputs from short examples, to judge how a model will do beyond its training."""

from __future__ import annotations

from operator import ne
from random import Random

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.kernels import pad_words
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.words import invert
from algebra_dsl.training.polish.readout import element_marks

_STRETCH = 4
_MOST_MOVES = 64
_JOINED = 200
_MOSTLY = 0.75
_SAME = 1e-4
_MOST_KNOWN, _MOST_FEATURES = 1_000, 1_000


def lengthened(words: Tensor, theory: Theory) -> Tensor:
    """Each word after random uses of the relations, until it is four times the longest."""
    random, longest = Random(0), _STRETCH * words.shape[1]
    moves: list[tuple[Letters, Letters]] = []
    for relation in theory.relations:
        if theory.kind == "group":
            relator = relation.lhs + invert(relation.rhs)
            moves += [((), relator), ((), invert(relator))]
        else:
            moves += [(relation.lhs, relation.rhs), (relation.rhs, relation.lhs)]
    moves = [(old, new) for old, new in moves if len(old) <= len(new) <= longest]
    spelled = [tuple(letter for letter in word if letter) for word in words.tolist()]
    for _ in range(_MOST_MOVES if moves else 0):
        spelled = [
            _moved(word, *random.choice(moves), random) if len(word) < longest else word
            for word in spelled
        ]
    return pad_words(spelled).to(words.device)


def joined(inputs: Tensor) -> Tensor:
    """New words, paths or grids: the longest of these, four in a row."""
    lengths = (inputs != 0).flatten(1).sum(1)
    longest = inputs[lengths >= lengths.double().quantile(0.9)]
    picks = torch.randint(len(longest), (_STRETCH, _JOINED), generator=torch.Generator())
    return torch.cat(list(longest[picks]), 1)


def share_of_new_classes(model: Model, words: Tensor) -> float:
    """About how many longer words have a class that none of `words` has.

    That can be told only if the classes are the elements, which then shows in the known ones.
    """
    features = model.features(words)
    known, classes = element_marks(features).unique(), model.readout(features).argmax(1).unique()
    is_new = ~torch.isin(element_marks(model.features(joined(words))), known)
    return float(is_new.double().mean()) * (len(classes) > _MOSTLY * len(known))


@torch.no_grad()
def share_of_false_returns(model: Model, words: Tensor, elements: Tensor) -> float:
    """How many longer words the model takes for another element, which is among `words`.

    A quotient can fit all short words and then wrap around. If it joins elements of `words`
    too, the examples have borne it out, and this is 0. `elements` numbers those of `words`.
    """
    from algebra_dsl.symbolic.knowledge import engine_for

    if model.feature_size > _MOST_FEATURES:
        return 0.0
    known = words.cpu()[np.unique(elements.numpy(), return_index=True)[1][:_MOST_KNOWN]]
    seen = model.features(known).cpu().double()
    near = _SAME * seen.norm(dim=1).median()
    if not (torch.pdist(seen) > near).all():
        return 0.0
    longer = joined(known)
    gaps, nearest = torch.cdist(model.features(longer).cpu().double(), seen).min(1)
    if not (returns := gaps < near).any():
        return 0.0
    keys = engine_for(model.theory).element_keys
    first, second = keys(longer[returns].numpy()), keys(known[nearest[returns]].numpy())
    return sum(map(ne, first or (), second or ())) / len(longer)


def _moved(word: Letters, old: Letters, new: Letters, random: Random) -> Letters:
    places = [at for at in range(len(word) + 1) if word[at : at + len(old)] == old]
    if not places:
        return word
    at = random.choice(places)
    return word[:at] + new + word[at + len(old) :]
