"""Groups by their permutations or matrices, with published orders, and seeded random ones."""

import random
from functools import cache
from pathlib import Path

import algebra_dsl as ad

PUZZLES = Path(__file__).parents[1] / "benchmarks" / "groups.alg"
SQUARE = "matrices(r=[[0, -1], [1, 0]], f=[[1, 0], [0, -1]])"
MODULAR = "matrices(a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])"
ICOSAHEDRAL = (
    "matrices(a=[[0, 1, 0], [0, 0, 1], [1, 0, 0]], b=[[1/2, -cos(pi/5), cos(2*pi/5)], "
    "[cos(pi/5), cos(2*pi/5), -1/2], [cos(2*pi/5), 1/2, cos(pi/5)]])"
)
SMALL = {
    "permutations(l=(1,2,3,4,5,6), x=(1,2))": 720,
    "permutations(a=(1,2,3)(4,5), b=())": 6,
    "permutations(a=(1..7), b=(2,3)(4,7))": 168,
    "matrices(mod=7, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])": 336,
    "matrices(mod=4, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])": 48,
    "matrices(i=[[I, 0], [0, -I]], j=[[0, 1], [-1, 0]])": 8,
    "matrices(h=[[1, 1], [1, -1]]/sqrt(2), s=[[1, 0], [0, I]])": 192,
    "matrices(r=[[cos(pi/3), -sin(pi/3)], [sin(pi/3), cos(pi/3)]])": 6,
    "matrices(a=[[0, 2], [1/2, 0]], b=[[1, 0], [0, -1]])": 8,
    SQUARE: 8,
    ICOSAHEDRAL: 60,
    "Alt(6)": 360,
}


@cache
def puzzle(name):
    return ad.load(PUZZLES).theory(name)


def random_generators(seed):
    """Lists of images that keep blocks and orbits: unlike uniform ones, they give varied groups."""
    draw = random.Random(seed)
    shapes = [(draw.randint(1, 4), draw.randint(2, 4)) for _ in range(draw.randint(1, 2))]

    def permutation():
        images = []
        for blocks, size in shapes:
            first = len(images)
            for block in draw.sample(range(blocks), blocks):
                inside = draw.sample(range(size), size) if draw.random() < 0.5 else range(size)
                images += [first + block * size + point for point in inside]
        return images

    return [permutation() for _ in range(draw.randint(1, 3))]
