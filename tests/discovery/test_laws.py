import itertools

import numpy as np
import pytest
import torch
from torch import nn

import algebra_dsl as ad


def samples(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def names(theory):
    return {law.name for law in theory.laws}


def table(size, product):
    return [[product(a, b) % size for b in range(size)] for a in range(size)]


def test_min_and_max_give_a_distributive_lattice_that_reads_back_and_checks():
    operations = {"meet": torch.minimum, "join": max}
    found = ad.discover_laws(operations, samples(100, 2))
    assert len(found.laws) <= 15
    assert {"meet_absorbs", "join_absorbs", "meet_distributes", "join_associates"} <= names(found)
    assert found.satisfies["DistributiveLattice"] == [{"meet": "meet", "join": "join"}]
    assert "conjecture" in str(found)
    assert ad.theory(str(found)) == found
    mine = ad.interpret(found, meet=torch.minimum, join=torch.maximum)
    assert ad.check(mine, latents=samples(64, 2, seed=1)).passed


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_laws_do_not_depend_on_the_scale(scale):
    given = scale * samples(80, 2).double()
    found = ad.discover_laws({"+": torch.add, "*": torch.mul}, given, variables=2)
    expected = {f"{name}_{law}" for name in ("plus", "times") for law in ("commutes", "associates")}
    assert names(found) == expected | {"times_distributes"}


def test_an_infinite_constant_makes_the_tropical_semiring():
    operations = {"plus": torch.maximum, "times": torch.add, "zero": -torch.inf, "one": 0.0}
    found = ad.discover_laws(operations, samples(80), size=2)
    assert "Semiring" in found.satisfies
    assert "Lattice" not in found.satisfies


def test_every_law_of_a_quasigroup_holds_on_all_its_elements_and_none_is_associativity():
    entries = table(7, lambda a, b: 2 * a + 3 * b)
    found = ad.discover_laws({"mul": entries})
    assert not found.satisfies
    assert "mul_medial" in names(found)

    def value(term, at):
        if hasattr(term, "name"):
            return at[term.name]
        left, right = (value(each, at) for each in term.arguments)
        return entries[left][right]

    for law in found.laws:
        variables, (equation,) = [each.name for each in law.variables], law.equations
        for choice in itertools.product(range(7), repeat=len(variables)):
            at = dict(zip(variables, choice, strict=True))
            assert value(equation.lhs, at) == value(equation.rhs, at)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.sweep
def test_one_wrong_entry_in_a_large_table_is_noticed(first):
    entries = np.array(table(61, lambda a, b: a + b)) + first
    assert "AbelianGroup" in ad.discover_laws({"plus": entries}, size=2).satisfies
    entries[40, 17] = entries[17, 40] = 3
    assert names(ad.discover_laws({"plus": entries}, size=2)) == {"plus_commutes"}


def test_the_tolerance_admits_noise_but_no_offset_makes_terms_agree():
    def noisy(a, b):
        return a + b + 0.01 * torch.sin(5 * a + 3 * b)

    assert names(ad.discover_laws({"f": noisy}, samples(100, 2))) == set()
    found = ad.discover_laws({"f": noisy}, samples(100, 2), tolerance=0.05)
    assert names(found) == {"f_commutes", "f_associates"}
    assert 0.001 < found.evidence["f_commutes"].error < 0.05
    far = ad.discover_laws({"f": lambda a, b: (2 * a + b) / 3}, 1e3 + samples(100), tolerance=0.01)
    assert "f_commutes" not in names(far)


def test_a_module_is_left_as_it_was_and_may_work_in_place():
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.dropout = nn.Dropout()

        def forward(self, a, b):
            return self.dropout(a.add_(b))

    module, given, state = Sum(), samples(80, 2), torch.get_rng_state()
    assert names(ad.discover_laws({"f": module}, given)) == {"f_commutes", "f_associates"}
    assert module.dropout.training
    assert given.equal(samples(80, 2))
    assert state.equal(torch.get_rng_state())


@pytest.mark.parametrize(
    ("operations", "given", "options", "message"),
    [
        ({}, None, {}, "dictionary"),
        ({"f": torch.add}, None, {}, "need `samples`"),
        ({"f": torch.add}, torch.ones(9), {}, "two different"),
        ({"f": torch.add}, [1.0, float("nan")], {}, "NaN"),
        ({"f": [[0, 1], [1]]}, None, {}, "rectangular"),
        ({"f": [[0, 1], [1, 7]]}, None, {}, r"`f` holds 7 at \[1, 1\]"),
        ({"f": lambda a, b: (a * b).sum()}, samples(9), {}, r"`f` returns the shape \[\]"),
        ({"f": lambda a, b: a @ b}, samples(9, 3), {}, "`f` raises RuntimeError"),
        ({"a b": torch.add}, samples(9), {}, "cannot name"),
        ({"f": torch.add}, samples(9), {"size": 0}, "`size`"),
        ({"f": torch.add}, samples(9), {"tolerance": -1}, "`tolerance`"),
    ],
)
def test_bad_input_is_explained(operations, given, options, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.discover_laws(operations, given, **options)


def test_tiny_products_are_not_all_equal():
    found = ad.discover_laws({"f": torch.mul}, 1e-8 * samples(80, 2))
    assert names(found) == {"f_commutes", "f_associates"}


class Mean(nn.Module):
    """Takes float32 only."""

    def forward(self, a, b):
        return (a + b) @ torch.eye(3) / 2


@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
@pytest.mark.sweep
def test_no_law_that_the_samples_refute(offset):
    expected = {"mean_commutes", "mean_idempotent", "mean_medial"}
    found = ad.discover_laws({"mean": lambda a, b: (a + b) / 2}, samples(200, 3) + offset)
    assert expected <= names(found)
    narrow = ad.discover_laws({"mean": Mean()}, samples(200, 3) + offset)
    for each in (found, narrow):
        assert not each.satisfies
        assert all(evidence.error < 0.01 for evidence in each.evidence.values())


def test_a_small_mean_error_excuses_no_large_one():
    def rarely_wrong(a, b):
        return a + b + 0.6 * ((a > 1.2) & (b < -1.2))

    found = ad.discover_laws({"f": rarely_wrong}, samples(400), size=1, tolerance=0.07)
    assert "f_commutes" not in names(found)


def test_a_large_coordinate_hides_no_fault_in_a_small_one():
    mixed = {"mixed": lambda a, b: a + b * torch.tensor([1, -1])}
    found = ad.discover_laws(
        mixed, samples(200, 2) * torch.tensor([100, 1]), size=2, tolerance=0.05
    )
    assert "Semigroup" not in found.satisfies
