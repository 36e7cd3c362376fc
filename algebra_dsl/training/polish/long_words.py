"""Spell the same elements with more letters, so that short examples can score long words."""

from __future__ import annotations

from random import Random

from torch import Tensor

from algebra_dsl.kernels import pad_words
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.words import invert

_STRETCH = 4
_MOST_MOVES = 64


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


def _moved(word: Letters, old: Letters, new: Letters, random: Random) -> Letters:
    places = [at for at in range(len(word) + 1) if word[at : at + len(old)] == old]
    if not places:
        return word
    at = random.choice(places)
    return word[:at] + new + word[at + len(old) :]
