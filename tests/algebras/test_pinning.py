"""Polish, collapse detection and heat maps ask for generator matrices, not for a class."""

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras import Arguments, LearnedWords
from algebra_dsl.algebras.signatures import ALGEBRAS
from algebra_dsl.training.collapse import collapse_of

SHEARS = torch.tensor([[[1.0, 1], [0, 1]], [[1, 0], [-1, 1]]])


class Entries(LearnedWords):
    def __init__(self, theory, size):
        super().__init__(theory, size)
        self.entries = torch.nn.Parameter(torch.eye(size).repeat(len(theory.generators), 1, 1))

    def learned_generators(self):
        return self.entries


def own_model(generators=None):
    ad.register_algebra(
        "entries",
        lambda call, context: Entries(context.theory, Arguments(call, "dim").integer("dim")),
    )
    model = ad.parse("model M of Braid(3) { algebra entries(dim=2) }").compile()
    if generators is not None:
        model.algebra.entries.data = generators.clone()
    return model


def nudged(matrices):
    return matrices + 0.02 * torch.randn(matrices.shape, generator=torch.Generator().manual_seed(0))


def test_a_users_algebra_is_polished_and_saved_so(tmp_path):
    model = own_model(nudged(SHEARS))
    assert not ad.check(model, tolerance=1e-4, pairs=200).passed
    assert ad.polish(model).applied
    model.save(tmp_path)
    loaded = ad.load_model(tmp_path, dtype=torch.float64)
    assert loaded.ledger["braid"].status == "exact"
    torch.testing.assert_close(*loaded.represent(["s1 s2 s1", "s2 s1 s2"]), rtol=0, atol=1e-13)


def test_a_users_algebra_is_watched_for_collapse():
    assert "trivial" in collapse_of(own_model())
    assert "abelian" in collapse_of(own_model(SHEARS[[0, 0]]))
    assert collapse_of(own_model(SHEARS)) is None


def test_a_users_algebra_gets_heat_maps():
    from algebra_dsl.report.page import _generators

    assert _generators(own_model(SHEARS)) is not None


@pytest.fixture
def rotations():
    model = ad.parse("model M of SO3 { algebra matrices(dim=3) }").compile()
    exact = ad.parse("model M of SO3 { algebra representation(dim=3) }").compile()
    model.algebra.generators.data = nudged(exact.algebra.generator_matrices())
    return model


def test_learned_lie_matrices_are_polished_and_freed_again(rotations, tmp_path):
    learned = rotations.algebra.generator_matrices().detach().clone()
    assert ad.polish(rotations).applied
    assert {entry.status for entry in rotations.ledger.values()} == {"exact"}
    assert torch.dist(rotations.algebra.generator_matrices(), learned) < 0.2
    rotations.save(tmp_path)
    assert ad.check(ad.load_model(tmp_path, dtype=torch.float64)).passed
    rotations.algebra.pin(None)
    rotations.update_ledger()
    assert "regularized" in {entry.status for entry in rotations.ledger.values()}
    assert rotations.algebra.generator_matrices().equal(learned)


def test_dependent_lie_matrices_are_a_collapse(rotations):
    assert collapse_of(rotations) is None
    rotations.algebra.generators.data[2] = rotations.algebra.generators.data[0]
    assert "dependent" in collapse_of(rotations)


def test_a_users_algebra_wins_over_one_that_was_built_in_later(monkeypatch):

    monkeypatch.setitem(ALGEBRAS, "entries", ALGEBRAS["matrices"])
    assert isinstance(own_model().algebra, Entries)
