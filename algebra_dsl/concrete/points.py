"""Maps of finitely many points, and batches of words run through them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from math import lcm

import numpy as np

PointMaps = np.ndarray
"""Integers [generators, degree]. On the right: `u v` takes p to `action[v][action[u][p]]`."""


def letter_moves(action: PointMaps, invertible: bool = True) -> np.ndarray:
    """Row k is the map of Tietze letter k, as Python indexes; row 0 is the identity."""
    identity = np.arange(action.shape[1], dtype=action.dtype)[None]
    inverses = np.empty_like(action[: len(action) * invertible])
    if invertible:
        np.put_along_axis(inverses, action, identity, axis=1)
    return np.concatenate([identity, action, inverses[::-1]])


def follow(
    moves: np.ndarray, points: np.ndarray, words: np.ndarray, ends: Sequence[int]
) -> Iterator[np.ndarray]:
    """Where `points` [k] go under each word's prefix [k, words], for ascending lengths `ends`."""
    flat = moves.ravel()
    offsets = np.ascontiguousarray(words.T) % len(moves) * moves.shape[1]
    images = np.repeat(points.astype(moves.dtype)[:, None], len(words), axis=1)
    done = 0
    for end in ends:
        for offset in offsets[done:end]:
            images = flat.take(images + offset)
        done = end
        yield images


def word_map(
    moves: np.ndarray, word: Sequence[int], points: np.ndarray | None = None
) -> np.ndarray:
    """The image of every point, or of `points`, under one word."""
    images = moves[0] if points is None else points
    for letter in word:
        images = moves[letter][images]
    return images


def cycle_lengths(images: np.ndarray) -> np.ndarray:
    """The length of the cycle through each entry of `images` [degree, permutations]."""
    degree, count = images.shape
    steps = (images.astype(np.int64) * count + np.arange(count)).ravel()
    # Doubling the step labels each cycle with its least point in log(degree) rounds.
    least = np.arange(steps.size)
    for _ in range(degree.bit_length()):
        least, steps = np.minimum(least, least[steps]), steps[steps]
    return np.bincount(least)[least].reshape(degree, count)


def are_odd(action: PointMaps) -> np.ndarray:
    """For each permutation, whether its points and its cycles differ by an odd number."""
    cycles = [round((1 / cycle_lengths(images[:, None])).sum()) for images in action]
    return (action.shape[1] - np.array(cycles, dtype=int)) % 2 == 1


def permutation_orders(images: np.ndarray) -> list[int]:
    """The order of each column of `images` [degree, permutations]."""
    return [lcm(*column) for column in cycle_lengths(images).T.tolist()]


def random_elements(action: PointMaps) -> Iterator[np.ndarray]:
    """Seeded permutations from all over the group: product replacement, with an accumulator."""
    draw = random.Random(0)
    element = np.arange(action.shape[1], dtype=action.dtype)
    pool = [*action, *action, element, element]
    while True:
        for _ in range(len(pool)):
            one, other = draw.sample(range(len(pool)), 2)
            pool[one] = pool[other][pool[one]]
            element = pool[one][element]
        yield element


def disjoint_union(actions: Sequence[PointMaps]) -> PointMaps:
    starts = np.cumsum([0, *(action.shape[1] for action in actions)])
    shifted = [action + start for action, start in zip(actions, starts, strict=False)]
    return np.concatenate(shifted, axis=1)


def orbit_labels(action: PointMaps) -> np.ndarray:
    """The number of each point's orbit. They are numbered in the order of their least points."""
    from scipy.sparse import csgraph, csr_array  # Reading a group does not wait for it.

    count, degree = action.shape
    ends = np.arange(degree + 1, dtype=np.int32) * count
    links = csr_array((np.ones(action.size), action.T.ravel(), ends), (degree, degree))
    return csgraph.connected_components(links, directed=False)[1]
