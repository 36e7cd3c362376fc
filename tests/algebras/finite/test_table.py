import itertools
import math

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras.finite import table_fitting
from algebra_dsl.algebras.finite.base import choose

DIVISORS = [each for each in range(1, 61) if 60 % each == 0]
PERMUTATIONS = list(itertools.permutations(range(4)))


def table_of(elements, operation):
    elements = list(elements)
    return np.array([[elements.index(operation(a, b)) for b in elements] for a in elements])


def compose(first, second):
    return tuple(second[each] for each in first)


def compiled(theory, size):
    return ad.parse(f"model M of {theory} {{ algebra table(size={size}) }}").compile()


def some_entries(table, share):
    chosen = np.random.default_rng(0).permutation(table.size)[: round(share * table.size)]
    left, right = np.divmod(chosen, len(table))
    return left, right, table[left, right]


def statuses(model):
    return {entry.status for entry in model.ledger.values()}


@pytest.mark.parametrize(
    ("theory", "tables"),
    [
        ("Group", {"product": table_of(PERMUTATIONS, compose)}),
        ("Monoid", {"product": table_of(itertools.product(range(3), repeat=3), compose)}),
        ("Lattice", {"meet": table_of(DIVISORS, math.gcd), "join": table_of(DIVISORS, math.lcm)}),
        (
            "Semiring",
            {
                "plus": table_of(range(12), lambda a, b: (a + b) % 12),
                "times": table_of(range(12), lambda a, b: a * b % 12),
            },
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_laws_complete_a_table(theory, tables):
    model = compiled(theory, len(next(iter(tables.values()))))
    ad.fit(model, examples={name: some_entries(table, 0.3) for name, table in tables.items()})
    assert statuses(model) == {"exact"}
    for name, table in tables.items():
        assert model.algebra.tables()[name].tolist() == table.tolist()


def test_entries_are_searched_after_a_chosen_length_of_descent():
    table, model = table_of(range(11), lambda a, b: (a + b) % 11), compiled("Semigroup", 11)
    examples = {"product": some_entries(table, 0.5)}
    ad.fit(model, examples=examples, steps=2, polish=True, progress=False)
    assert model.algebra.tables()["product"].tolist() == table.tolist()


def test_a_wrong_entry_is_repaired(monkeypatch):
    monkeypatch.setattr(table_fitting, "_STEPS", 80)
    table, model = table_of(range(7), lambda a, b: (a + b) % 7), compiled("Semigroup", 7)
    left, right, results = some_entries(table, 0.8)
    results[0] = (results[0] + 1) % 7
    polish = ad.fit(model, examples={"*": (left, right, results)}).metrics["polish"]
    assert "differs from 1 of the 39 examples" in polish["message"]
    assert statuses(model) == {"exact"}
    assert model.algebra.tables()["product"].tolist() == table.tolist()


def test_a_table_that_breaks_the_law_stays_as_it_was_learned(monkeypatch):
    monkeypatch.setattr(table_fitting, "_STEPS", 80)
    table, model = table_of(range(5), lambda a, b: (a - b) % 5), compiled("Semigroup", 5)
    polish = ad.fit(model, examples={"product": some_entries(table, 1)}).metrics["polish"]
    assert not polish["applied"]
    assert polish["message"].startswith("kept the model as trained")
    assert statuses(model) == {"regularized"}
    assert not ad.check(model).passed


@pytest.mark.parametrize(("theory", "size"), [("Group", 7), ("Group", 12), ("Lattice", 5)])
def test_without_data_it_finds_a_model(theory, size):
    model = compiled(theory, size)
    ad.fit(model)
    assert statuses(model) == {"exact"}
    for table in (each.tolist() for each in model.algebra.tables().values() if each.ndim == 2):
        assert len({each for row in table for each in row}) == size
        for a, b, c in itertools.product(range(size), repeat=3):
            assert table[table[a][b]][c] == table[a][table[b][c]]


def test_a_size_that_has_no_model_is_refused():
    text = """
        theory Boolean extends Group { law square(a): a * a = 1 }
        model M of Boolean { algebra table(size=3) }"""
    with pytest.raises(ad.AlgebraError, match="no model of Boolean with 3 elements"):
        ad.fit(ad.parse(text).compile())


def test_one_changed_entry_ends_exactness():
    model = compiled("Group", 5)
    ad.fit(model)
    product = model.algebra.tables()["product"].numpy()
    for cell in np.ndindex(product.shape):
        changed = product.copy()
        changed[cell] = (changed[cell] + 1) % 5
        choose(model.algebra.weights_of("product"), changed)
        model.update_ledger()
        assert model.ledger["associativity"].status != "exact"


def test_soft_products_are_those_of_a_plain_loop():
    model = compiled("Free(2)", 3)
    for weights in model.parameters():
        torch.nn.init.normal_(weights)
    product, identity, inverse, x1, x2 = (each.softmax(-1) for each in model.algebra.weights)
    letters, expected = {1: x1, 2: x2, -1: x1 @ inverse}, [x2]
    for letter in (-1, 1):
        expected.append(torch.einsum("i,j,ijk->k", expected[-1], letters[letter], product))
    torch.testing.assert_close(model.prefixes([[2, -1, 1]]).exp()[0], torch.stack(expected))
    padded = model(torch.tensor([[0, 2, 0, -1], [0, 0, 0, 0]])).exp()
    torch.testing.assert_close(padded, torch.stack([expected[1], identity]))


@pytest.mark.parametrize(
    "theory", ["monoid W { generators a, b }", "semigroup W { generators a, b }"]
)
def test_labels_of_words_become_elements(theory, tmp_path):
    maps = {"a": (1, 2, 0), "b": (0, 0, 2)}

    def label(word):
        result = (0, 1, 2)
        for letter in word.split():
            result = compose(result, maps[letter])
        return "a" if result == maps["a"] else "b" if result == maps["b"] else str(result)

    words = [" ".join(x) for n in range(1, 10) for x in itertools.product("ab", repeat=n)]
    model = ad.parse(f"{theory} model M of W {{ algebra table(32) task classification }}").compile()
    ad.fit(model, words, [*map(label, words)], polish=True)
    model.save(tmp_path)
    model, long = ad.load_model(tmp_path), ["a b a a b a a a a " * 7, "b a a " * 31]
    assert statuses(model) == {"exact"}
    assert len(model.algebra.tables()["product"]) == len({*map(label, words)})
    assert ad.predict(model, long) == [*map(label, long)]


def test_a_word_that_equals_a_generator_respells_others():
    counts = table_fitting._majorities((np.array([[1, 2], [3, 3]]), np.array([7, 9])))
    longer = table_fitting._respelled(counts, {3: 7}, table_fitting.Random(0))
    assert set(longer) == {(1, 2), (3, 3), (1, 2, 3), (3, 1, 2), (1, 2, 1, 2)}
    assert longer[1, 2, 1, 2] == {9: 1}


@pytest.mark.parametrize(
    ("theory", "size", "message"),
    [
        ("Group", 129, "past its limit of 128"),
        ("Grid", 4, "sorts with sizes"),
        ("SO3", 4, "linear combinations"),
        ("Cyclic(100000)", 4, "limit is 20,000"),
    ],
)
def test_what_no_table_holds_is_refused(theory, size, message):
    with pytest.raises(ad.AlgebraError, match=message):
        compiled(theory, size)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([0, 1], [1, 4], [0, 0]), "row 1 of the examples of `product` holds 4"),
        (([0, 1], [1], [0, 0]), "columns of one length"),
        ((["a"], [1], [0]), "whole numbers"),
        (([0], [1]), "tuple of 3"),
    ],
)
def test_faulty_entries_are_refused(columns, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.fit(compiled("Semigroup", 4), examples={"product": columns})
