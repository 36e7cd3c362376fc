import csv
import json
from itertools import combinations, permutations

import numpy as np
import pytest
from sympy.combinatorics import Permutation

from algebra_dsl import AlgebraError
from algebra_dsl.symbolic import Budget, count_leaks, sample
from algebra_dsl.syntax import parse_theory, read_words
from tests.symbolic.presentations import HIGMAN, engine

SYM5 = parse_theory("Sym(5)")
BRAID3 = parse_theory("Braid(3)")


def permutation(word, degree=5):
    points = list(range(degree))
    for letter in filter(None, word):
        swap = {letter - 1: letter, letter: letter - 1}
        points = [swap.get(point, point) for point in points]
    return tuple(points)


@pytest.mark.parametrize("seed", [0, 1])
def test_labels_are_those_of_the_permutations_whatever_the_seed(seed):
    labels = ["element", "order", "prefixes", len]
    data = sample(SYM5, 60, (0, 9), label=labels, identity=True, seed=seed)
    number = {each: place for place, each in enumerate(permutations(range(5)))}
    for row, word in enumerate(data.words.tolist()):
        ends = range(1, data.lengths[row] + 1)
        assert {name: values[row] for name, values in data.labels.items()} == {
            "element": number[permutation(word)],
            "order": Permutation(permutation(word)).order(),
            "prefixes": [number[permutation(word[:end])] for end in ends],
            "label": np.count_nonzero(word),
        }


def test_orders_agree_with_the_published_data(data_folder):
    with open(data_folder / "words" / "sym10.csv") as file:
        rows = list(csv.DictReader(file))[:2000]
    found = engine("Sym(10)")
    orders = found.element_orders(read_words([row["word"] for row in rows], found.theory))
    assert list(orders) == [int(row["order"]) for row in rows]


def test_the_seed_decides_the_words():
    first, again, other = (sample(SYM5, 20, 8, seed=seed).words for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_infinite_groups_are_labelled_by_normal_forms():
    data = sample(BRAID3, 30, (1, 6), label=["element", "prefixes"])
    for word, name, prefixes in zip(data.words, *data.labels.values(), strict=True):
        assert data.engine.equal(word, name)
        assert prefixes[-1] == name


def test_balls_and_all_words():
    assert sorted(sample(SYM5, ball=99).labels["element"]) == list(range(120))
    assert len(sample(BRAID3, ball=3)) == 47
    words = sample(BRAID3, "all", (0, 6), label=[]).words
    assert len(np.unique(words, axis=0)) == len(words) == 5461


@pytest.mark.parametrize("by", ["element", "length"])
def test_no_element_is_on_two_sides(by):
    whole = sample(BRAID3, 600, (1, 10), label=sum)
    parts = whole.split(by, [0.2, 0.1])
    assert count_leaks(whole.engine, [whole.words[:400]], [whole.words[400:]]) > 0
    for one, other in combinations(parts, 2):
        assert count_leaks(whole.engine, [one.words], [other.words]) == 0
        assert by == "element" or one.lengths.max() < other.lengths.min()
    for part in parts:
        assert part.labels["label"] == part.words.sum(axis=1).tolist()
    if by == "element":
        assert np.allclose(list(map(len, parts)), [420, 120, 60], atol=15)


def test_a_length_split_of_a_small_group_must_ask_for_equal_words():
    whole = sample(parse_theory("Sym(3)"), 200, (1, 10))
    with pytest.raises(AlgebraError, match="equals a shorter word"):
        whole.split("length")
    assert sum(map(len, whole.split("length", keep_equal=True))) == 200


def test_undecided_words_are_neither_labelled_nor_split():
    theory, budget = parse_theory(HIGMAN), Budget(0.05)
    with pytest.raises(AlgebraError, match="no way to decide"):
        sample(theory, 5, budget=budget)
    data = sample(theory, 5, label=len, budget=budget)
    assert count_leaks(data.engine, [data.words], [data.words]) is None
    with pytest.raises(AlgebraError, match="no way to decide"):
        data.split()


def test_csv(tmp_path):
    data = sample(SYM5, 9, (0, 4), label=["prefixes", lambda word: {"sum": np.int64(sum(word))}])
    data.write_csv(tmp_path / "words.csv")
    with open(tmp_path / "words.csv") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["word", "prefixes", "sum"]
    assert np.array_equal(read_words([row["word"] for row in rows], SYM5), data.words)
    assert [json.loads(row["prefixes"]) for row in rows] == data.labels["prefixes"]
    assert [int(row["sum"]) for row in rows] == data.labels["sum"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 0}, "count"),
        ({"count": 10**12}, "limit"),
        ({"count": "all", "length": 40}, "limit"),
        ({"length": (5, 2)}, "length"),
        ({"length": 2.5}, "length"),
        ({"ball": 2, "count": 5}, "ball"),
        ({"ball": -1}, "radius"),
        ({"label": "orders"}, "Did you mean `order`"),
        ({"label": ["order", "order"]}, "two columns"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_requests_are_refused(options, cause):
    with pytest.raises(AlgebraError, match=cause):
        sample(SYM5, **options)
