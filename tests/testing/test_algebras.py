"""`check` on algebras that are not of words: laws with variables, brackets, properties."""

import math

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras import Property, Verdict

SOURCE = """
model Sets of Lattice {
  algebra transport(vectors(dim=16, meet=min(x, y), join=max(x, y)), flow=coupling(layers=2))
  exact all
}
model Networks of Lattice { algebra networks(dim=8, hidden=[16]) }

theory Commutative {
  op add(x, y) as +
  op zero()
  law commutes(a, b): a + b = b + a
  law neutral(a): a + zero = a
}
model Subtraction of Commutative { algebra vectors(dim=32, add=x - y, zero=0) }
model Tropical of Commutative { algebra vectors(dim=4, add=max(x, y), zero=-inf) }

theory Annihilating {
  op times(x, y) as *
  op zero()
  law annihilates(a): a * zero = zero
}
model Sums of Annihilating { algebra vectors(dim=4, times=x + y, zero=-inf) }

group Plane = <x, y | [x, y]>
model Turning of Plane { algebra rotations(dim=8) }
model Loose of Plane { algebra matrices(dim=4) }
model Tiles of Grid { algebra directional(beside=Turning.x, above=Turning.y) }
model LooseTiles of Grid { algebra directional(beside=Loose.x, above=Loose.y) }

model Motions of SE2 { algebra representation(dim=3) }
model Learned of SE2 { algebra matrices(dim=3) }
"""


@pytest.fixture(scope="module")
def program():
    return ad.parse(SOURCE)


def failed(report):
    return {law.name for law in report.laws if not law.passed}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["Sets", "Tropical", "Sums", "Tiles", "Motions"])
@pytest.mark.sweep
def test_exact_models_pass(program, name, dtype):
    model = program.compile(name, dtype=dtype)
    rng = torch.Generator().manual_seed(0)
    for weights in model.parameters():
        weights.data += 0.2 * torch.randn(weights.shape, generator=rng)
    report = ad.check(model)
    assert report.passed, report
    assert [law.name for law in report.laws] == list(model.ledger)


def test_a_broken_law_shrinks_to_one_entry(program):
    report = ad.check(program.compile("Subtraction"))
    assert failed(report) == {"commutes"}
    example = report["commutes"].counterexample
    assert example.sides == ("a + b", "b + a")
    assert sum(value.abs().sum() for value in example.assignment.values()) == 1
    assert report.counterexample is None
    assert "zeros[32] but [0] =" in str(report)


def test_an_exact_claim_is_not_taken_on_trust(program):
    model = program.compile("Tropical")
    operate = model.algebra.operate
    model.algebra.operate = lambda name, *xs: operate(name, *xs) + 1e-3 * sum(xs[:1])
    assert failed(ad.check(model)) == {"commutes", "neutral"}


def test_untrained_networks_fail_every_law_on_the_latents_given(program):
    model = program.compile("Networks")
    assert failed(ad.check(model, pairs=64)) == set(model.ledger)
    assert ad.check(model, latents=torch.ones(9, 8).numpy(), pairs=9)["meet_commutes"].error == 0


def test_axes_that_do_not_commute_fail_on_a_grid_of_four_cells(program):
    report = ad.check(program.compile("LooseTiles"))
    assert failed(report) == {"interchange"}
    tiles = report["interchange"].counterexample.assignment
    assert [tile.numel() for tile in tiles.values()] == [1, 1, 1, 1]


def test_a_fault_of_large_tiles_shrinks_to_the_smallest_that_shows_it(program):
    model = program.compile("Tiles")
    element = model.algebra.element
    model.algebra.element = lambda tiles: element(tiles * (math.nan if tiles.shape[1] > 2 else 1))
    tiles = ad.check(model, pairs=2000)["rows"].counterexample.assignment
    assert [tuple(tile.shape) for tile in tiles.values()] == [(3, 1)] * 3


def with_generators(program, change):
    exact = program.compile("Motions").algebra
    model = program.compile("Learned")
    model.algebra.generators.data = change(torch.cat([exact.generator(k) for k in (1, 2, 3)]))
    return ad.check(model, pairs=16)


def test_brackets_are_judged_relative_to_the_generators(program):
    assert with_generators(program, lambda xs: xs * torch.tensor([1, 50, 50])[:, None, None] + 1e-4)
    assert len(failed(with_generators(program, lambda xs: xs * 1e-3))) == 2
    assert len(failed(ad.check(program.compile("Learned"), pairs=16))) == 3


def test_collapsed_generators_are_named(program):
    zero = with_generators(program, torch.zeros_like)
    assert not failed(zero)
    assert (zero.passed, zero.separation.collapse) == (False, "constant")
    turning = with_generators(program, lambda xs: xs * torch.tensor([1, 0, 0])[:, None, None])
    assert turning.passed
    assert "to zero" in turning.warnings[0]
    alike = with_generators(program, lambda xs: xs[[0, 1, 1]])
    assert "linearly dependent" in alike.warnings[0]


def test_constant_operations_are_named():
    text = "theory T { op f(x, y) \n law commutes(a, b): f(a, b) = f(b, a) }"
    model = ad.parse(text + "\n model M of T { algebra networks(dim=4, hidden=[4]) }").compile()
    for name, weights in model.named_parameters():
        weights.data.fill_(name.endswith("bias"))
    report = ad.check(model)
    assert not failed(report)
    assert not report.passed
    assert "`f` is constant" in str(report)


@pytest.mark.parametrize(
    ("holds", "error", "tolerance", "verdict"),
    [
        (None, 1e-6, None, "rounding"),
        (None, 1e-2, None, "violated"),
        (None, 1e-2, 0.1, "within tolerance"),
        (None, math.nan, 0.1, "not finite"),
        (True, 5e-5, None, "rounding"),
        (True, 5e-5, 1e-5, "violated"),
    ],
)
def test_properties_are_measured(program, holds, error, tolerance, verdict):
    model = program.compile("Tropical")
    added = Property("smooth", Verdict(holds, "as given"), lambda rng: error, tolerance)
    model.algebra.properties = lambda: (added,)
    model.update_ledger()
    assert ad.check(model, pairs=8)["smooth"].verdict == verdict


def test_a_fault_that_only_the_largest_latents_reach_is_found():
    latents = torch.randn(2000, 4, generator=torch.Generator().manual_seed(0))
    most = 1.99 * float(latents.abs().max())
    sums = ad.interpret("Semigroup", product=lambda x, y: (x + y).clamp(-most, most))
    assert not ad.check(sums, latents=latents, pairs=8)
