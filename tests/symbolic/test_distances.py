import networkx
import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.cli import main
from tests.given_groups import MODULAR, SQUARE, puzzle


@pytest.mark.parametrize(
    "text",
    [
        "permutations(l=(1..5), x=(1,2))",
        "permutations(a=(1..4), b=(1,4,3,2), c=(1,3), d=())",
        "matrices(mod=5, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])",
        f"product({SQUARE}, Cyclic(5))",
        MODULAR,
        "Sym(4)",
        "Braid(3)",
        "monoid <a, b | a b = b, a^3 = a>",
    ],
)
def test_distances_are_those_of_a_plain_search(text):
    theory = ad.theory(text)
    drawn = ad.sample(theory, 60, (0, 6), label="distance")
    every = ad.sample(theory, "all", (0, 6 if len(theory.generators) < 3 else 5), label=len)
    shortest = {}
    for key, length in zip(every.engine.element_keys(every.words), every.lengths, strict=True):
        shortest.setdefault(key, length)
    expected = [shortest.get(key, 6) for key in every.engine.element_keys(drawn.words)]
    assert drawn.labels["distance"] == expected


def test_a_ball_holds_each_element_once_with_its_distance_in_the_cayley_graph():
    theory = ad.theory("permutations(l=(1..5), x=(1,2))")
    ball = ad.sample(theory, ball=100, label=["distance", "element"])
    graph = ad.Engine(theory).cayley_graph().to_undirected()
    reference = networkx.shortest_path_length(graph, next(iter(graph)))
    assert ball.labels["distance"] == sorted(reference.values())
    assert sorted(ball.labels["element"]) == list(range(120))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("Pocket", [1, 6, 27, 120, 534, 2256, 8969, 33058]), ("Cube", [1, 12, 114, 1068, 10011])],
)
def test_the_cubes_have_their_published_counts_of_positions(name, sizes):
    ball = ad.sample(puzzle(name), ball=len(sizes) - 1, label="distance")
    assert np.bincount(ball.labels["distance"]).tolist() == sizes


def test_a_search_past_the_budget_is_refused():
    with pytest.raises(ad.AlgebraError, match="does not fit the budget"):
        ad.sample(puzzle("Cube"), 5, 40, label="distance", budget=ad.Budget(megabytes=5))


def test_the_command_writes_distances(capsys):
    assert main(["sample", "permutations(a=(1..4))", "--ball", "9", "--label", "distance"]) == 0
    assert capsys.readouterr().out.split() == [
        "word,distance",
        "[],0",
        "[1],1",
        "[-1],1",
        '"[1,1]",2',
    ]
