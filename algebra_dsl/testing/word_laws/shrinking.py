"""Make a failing case small. The move stays a move, so its two words stay equal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from algebra_dsl.laws.rewrites import Rewrite
from algebra_dsl.testing.shrinking import Choices, shrink
from algebra_dsl.testing.word_laws.moves import Case, Move
from algebra_dsl.theory import Letters

_LONGEST_DISSECTED = 16
_LONGEST_SPELLED = 24
_LONGEST_CUT = 256
_SIMPLEST_MOVES = 2
_MOST_NEARBY = 10_000


def shrink_case(
    case: Case, moves: Sequence[Move], alphabet: Letters, fails: Callable[[Case], bool]
) -> Case:
    """Hypothesis trims the context, then drops or lowers its letters and picks a simpler move."""

    def trimmed(choices: Choices) -> Case:
        before, after, varied_before, varied_after = choices
        left = _simplified(case.left[::-1][:before], varied_before, alphabet[0])[::-1]
        return Case(case.move, left, _simplified(case.right[:after], varied_after, alphabet[0]))

    lengths = (len(case.left), len(case.right)) * 2
    _, left, right = trimmed(shrink(lengths, lambda choices: fails(trimmed(choices))))
    if len(left + right) > _LONGEST_SPELLED:
        return Case(case.move, left, right)
    by_size = sorted(moves, key=lambda move: Case(move).size())
    letters = (0, *alphabet)

    def spelled(choices: Choices) -> Letters:
        return tuple(letters[choice] for choice in choices if choice)

    def decoded(choices: Choices) -> Case:
        move, *context = choices
        parts = tuple(context[: len(left)]), tuple(context[len(left) :])
        return Case(by_size[move], *map(spelled, parts))

    start = (by_size.index(case.move), *map(letters.index, left + right))
    return decoded(shrink(start, lambda choices: fails(decoded(choices))))


def _simplified(context: Letters, kept: int, letter: int) -> Letters:
    return context[:kept] + (letter,) * len(context[kept:])


def nearby_cases(case: Case, moves: Sequence[Move]) -> list[Case]:
    """Smaller cases that have a piece of either word as one of their sides.

    A fault that a subword or a length sets off is often shown best by another move at another
    place, which no small change to the case leads to.
    """
    size, (u, v) = case.size(), case.pair()
    moves = sorted(moves, key=lambda move: Case(move).rank())
    if max(len(u), len(v)) > _LONGEST_DISSECTED:
        word = tuple(letter for letter in (u if len(u) > len(v) else v) if letter)[:_LONGEST_CUT]
        own = [move for move in moves if move.law == case.move.law][:_SIMPLEST_MOVES]
        cases = (
            found
            for cut in range(len(word) + 1)
            for move in dict.fromkeys([*own, case.move])
            for found in (Case(move, word[:cut]), Case(move, (), word[cut:]))
        )
    else:
        pieces = {w[start:end] for w in (u, v) for end in range(len(w) + 1) for start in range(end)}
        cases = (
            found
            for piece in sorted(pieces, key=lambda piece: (len(piece), piece))
            for move in moves
            if move.size < size and 2 * len(piece) - move.size < size
            for found in _cases_on(piece, move)
        )
    return list(islice((found for found in cases if found.size() < size), _MOST_NEARBY))


def _cases_on(word: Letters, move: Move) -> Iterator[Case]:
    """Each way to apply `move` to `word`, which its side may overhang at either end."""
    for side in (move.lhs, move.rhs) if isinstance(move, Rewrite) else ((),):
        for start in range(min(0, 1 - len(side)), len(word) + 1):
            end = start + len(side)
            if word[max(start, 0) : end] == side[max(-start, 0) : len(word) - start]:
                yield Case(move, word[: max(start, 0)], word[end:])
