import copy

import pytest
import torch

import algebra_dsl as ad
from tests.lie_algebras import compiled


def learn_brackets(model, steps=300):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        model.law_loss().backward()
        optimizer.step()
        schedule.step()


@pytest.mark.parametrize("name", ["SE2", "T(2)", "Heisenberg", "SkewTurns"])
def test_a_representation_is_exact_and_passes_its_check(name):
    model = compiled(name, "representation(dim=3)", "exact all")
    assert {entry.status for entry in model.ledger.values()} == {"exact"}
    assert model.law_loss() == 0
    report = ad.check(model)
    assert report.passed
    assert not report.warnings


def test_brackets_hold_in_float64_after_a_visit_to_half_precision():
    model = compiled("Heisenberg", "representation(dim=3)").half().double()
    assert (model.evaluate("[X, Y]") - model.evaluate("Z")).abs().max() < 1e-10
    assert model.evaluate("Z").abs().max() > 0.1


def test_terms_take_coordinates():
    model = compiled("SO3", "representation()")
    u, v = torch.tensor([[1.0, 2, 3]]), torch.tensor([[0.5, -1, 2]])
    expected = model.evaluate("w", w=2 * torch.linalg.cross(u, v))
    torch.testing.assert_close(model.evaluate("2 [u, v]", u=u, v=v), expected)


def test_words_coordinates_and_paths_stand_for_group_elements():
    model = compiled("SE2", "representation(dim=3)", "readout linear(out=2)")
    j, p, q = (torch.matrix_exp(model.evaluate(name)) for name in "JPQ")
    expected = j @ p.inverse() @ q
    for inputs in (["J P^-1 Q"], [[1, -2, 0, 3, 0]], torch.tensor([[1, -2, 3]])):
        torch.testing.assert_close(model.represent(inputs), expected)
    torch.testing.assert_close(model.represent([[[1.0, 0, 0], [0, -1, 0], [0, 0, 1]]]), expected)
    torch.testing.assert_close(model.represent(torch.eye(3)), torch.cat([j, p, q]))
    torch.testing.assert_close(model.represent([[]]), torch.eye(3)[None])
    assert model(["J", "P Q"]).shape == (2, 2)


@pytest.mark.parametrize(("name", "dim"), [("SkewTurns", 3), ("Heisenberg", 3), ("T(2)", 2)])
@pytest.mark.sweep
def test_learned_matrices_keep_the_brackets_without_collapsing(name, dim):
    model = compiled(name, f"matrices(dim={dim})")
    assert model.ledger["jacobi"].status == "exact"
    assert "regularized" in {entry.status for entry in model.ledger.values()}
    assert not ad.check(model).passed
    learn_brackets(model, steps=300)
    report = ad.check(model)
    assert report.passed
    assert not report.warnings
    assert torch.linalg.svdvals(model.algebra.generators.flatten(1)).min() > 0.4


def test_the_regularizer_pushes_away_from_zero():
    model = compiled("Heisenberg", "matrices(dim=3)")
    generators = model.algebra.generators
    with torch.no_grad():
        generators.mul_(1e-3)
    loss = model.law_loss()
    assert loss > 0.5
    assert (torch.autograd.grad(loss, generators)[0] * generators).sum() < 0


def test_a_copy_follows_its_own_generators():
    model = compiled("SO3", "matrices(dim=3)")
    twin = copy.deepcopy(model)
    twin([[0.1, 0.2, 0.3]]).sum().backward()
    assert model.algebra.generators.grad is None
    assert twin.algebra.generators.grad.abs().max() > 0


@pytest.mark.parametrize("algebra", ["representation(dim=3)", "matrices(dim=3)"])
def test_a_saved_model_gives_the_same_outputs(algebra, tmp_path):
    model = compiled("Heisenberg", algebra, "readout linear(out=2)")
    model.save(tmp_path)
    assert torch.equal(ad.load_model(tmp_path)(["X Y"]), model(["X Y"]))


@pytest.mark.parametrize(
    ("algebra", "clause", "cause"),
    [
        ("representation(dim=2)", "", r":\d+:\d+: error: .* nilpotent"),
        ("matrices(dim=2)", "", "nilpotent"),
        ("matrices(dim=3)", "exact all", "cannot be exact"),
        ("representation(dim=5000)", "", "limit"),
    ],
)
def test_impossible_models_are_refused(algebra, clause, cause):
    with pytest.raises(ad.AlgebraError, match=cause):
        compiled("Heisenberg", algebra, clause)


def test_autocast_leaves_the_product_of_a_path_in_full_precision():
    model, paths = compiled("SO3", "representation()"), torch.linspace(-1, 1, 24).view(2, 4, 3)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model.represent(paths)
    torch.testing.assert_close(mixed, model.represent(paths))
