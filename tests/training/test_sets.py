from copy import deepcopy
from functools import cache

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from torch.utils.data import DataLoader, TensorDataset

import algebra_dsl as ad
from algebra_dsl.training.sets import problem
from tests.algebras.test_particles import compiled, draw

QUICK = {"progress": False, "validation": 0}
ALONE = torch.tensor([0, -13.6, -1e3, -2e5]).double()


def cluster(size, seed):
    """Atoms numbered 1 to 3 with a soft repulsion: the rows, the energy and the forces."""
    positions = (0.8 * draw(size, 3, seed=seed)).requires_grad_()
    kinds = torch.randint(1, 4, (size,), generator=torch.Generator().manual_seed(seed))
    energy = (-torch.pdist(positions).square()).exp().sum() + ALONE[kinds].sum()
    (slopes,) = torch.autograd.grad(energy, positions)
    return torch.cat([positions.detach(), kinds[:, None]], 1), energy.item(), -slopes


def clusters(count, sizes):
    rows, *targets = zip(*(cluster(sizes[k % len(sizes)], k) for k in range(count)), strict=True)
    return list(rows), tuple(targets)


def potential():
    return compiled(
        "vector, scalar, totals=scalar, cutoff=3, hidden=8", "O(3)", lines="task potential"
    )


@cache
def line(outputs="scalar"):
    return compiled(f"position=vector, outputs={outputs}, hidden=4", "matrices(a=[[-1]])")


@cache
def trained():
    model = potential()
    ad.fit(model, *clusters(60, (2, 3, 4)), steps=80, batch=30, rate=0.03, **QUICK)
    return model


def test_a_potential_learned_on_small_clusters_serves_larger_ones(tmp_path):
    trained().save(tmp_path)
    rows, (energies, forces) = clusters(5, (7,))
    model = ad.load_model(tmp_path)
    with torch.inference_mode():
        predicted, pushes = ad.predict(model, rows)
    assert (predicted - torch.tensor(energies, dtype=torch.float64)).abs().max() < 1.5
    forces = torch.cat(forces)
    assert (torch.cat(pushes) - forces).square().mean() < 0.1 * forces.square().mean()


def test_the_forces_are_minus_the_gradient_of_the_total():
    model, rows = deepcopy(trained()).double(), cluster(5, 0)[0][None].requires_grad_()
    energies, forces = ad.predict(model, rows)
    torch.testing.assert_close(energies, model(rows)[:, 0])
    step = torch.nn.functional.pad(1e-4 * draw(1, 5, 3), (0, 1))
    work = (model(rows - step) - model(rows + step)).item() / 2
    assert work == pytest.approx(float((forces * step[..., :3]).sum()), rel=1e-4)


def test_units_change_nothing():
    rows, (energies, forces) = clusters(8, (3,))
    rows, energies, forces = (
        torch.stack(rows),
        torch.tensor(energies, dtype=float),
        torch.stack(forces),
    )

    def answers(length, energy):
        model = compiled(
            f"vector, scalar, totals=scalar, cutoff={3 * length}, hidden=4",
            "O(3)",
            lines="task potential",
        )
        x = rows * torch.tensor([length, length, length, 1], dtype=float)
        ad.fit(model, x, (energies * energy, forces * energy / length), steps=3, **QUICK)
        return ad.predict(model, x)[1] * length / energy

    torch.testing.assert_close(answers(1e-10, 1.6e-19), answers(1, 1), rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_second_fit_keeps_only_what_serves_its_data(unit):
    """It has other atomic energies, or other units too."""
    model, (rows, (energies, forces)) = deepcopy(trained()), clusters(30, (3, 4))
    shifts = torch.stack([(50 * each[:, 3] ** 2).sum() for each in rows])
    energies = unit * (torch.tensor(energies, dtype=float) + shifts)
    targets = energies, [unit * each for each in forces]
    metrics = ad.fit(model, rows, targets, steps=1, rate=1e-9, **QUICK).metrics
    assert max(metrics["train_energies_mae"], metrics["train_forces_mae"]) < 0.1 * unit
    assert (model.algebra.network.length == trained().algebra.network.length) == (unit == 1)


def test_a_second_fit_keeps_the_energies_of_the_kinds_that_it_lacks():
    model = deepcopy(trained())
    lone = torch.tensor([[[0, 0, 0, kind]] for kind in (1.0, 2.0, 3.0)])
    ad.fit(model, lone[:1], ([-20.0], None), steps=1, rate=1e-9, **QUICK)
    assert ad.predict(model, lone)[0].tolist() == pytest.approx([-20, -1e3, -2e5], abs=10)


@pytest.mark.parametrize(
    ("count", "size", "given", "steps", "batch"),
    [
        (8, 2, {}, [200, 400], 32),
        (3_200, 2, {}, [1_500], 32),
        (9_600, 2, {}, [3_000], 32),
        (8, 64, {}, [300, 900], 2),
        (8, 64, {"steps": 7, "batch": 3}, [7], 3),
    ],
)
def test_the_length_of_training_follows_the_data(count, size, given, steps, batch):
    model, rows = deepcopy(line()), draw(count, size, 1)
    settings = model.settings.override(validation=0, **given)
    sets = problem.SetProblem(model, rows, rows, None, None, None, settings, 0)
    cycles = sets.prepare(settings), sets.continued({"loss": 0, "validation_loss": 0.01})
    assert ([each.steps for each in cycles if each], sets.training.size) == (steps, batch)


def test_an_easy_problem_ends_early_with_each_output_learned_in_its_unit(monkeypatch):
    monkeypatch.setattr(problem, "_FEWEST_STEPS", 150)
    monkeypatch.setattr(problem, "_SOLVED_ERROR", 0.2)
    monkeypatch.setattr(problem, "_MOST_EPOCHS", 1)
    model, rows = deepcopy(line("2*scalar")), draw(32, 2, 1)
    gaps = (rows - rows.flip(1)).abs()
    targets = torch.cat([1e3 * gaps, 1e-3 * gaps.sqrt()], 2)
    assert len(ad.fit(model, rows, targets, rate=0.05, **QUICK).history) == 50
    assert ((ad.predict(model, rows) - targets).std((0, 1)) < 0.2 * targets.std((0, 1))).all()
    monkeypatch.setattr(problem, "_FEWEST_STEPS", 3)
    monkeypatch.setattr(problem, "_FEWEST_JUDGED_EPOCHS", 4)
    assert [x["epoch"] for x in ad.fit(model, rows, -targets, **QUICK).history] == [1, 2, 3]


def test_all_forms_of_examples_score_alike():
    model, (rows, (energies, forces)) = trained(), clusters(4, (3,))
    arrays = torch.stack(rows), torch.tensor(energies, dtype=float), torch.stack(forces)
    expected = ad.score(model, arrays[0], arrays[1:])
    graphs = [
        {"pos": x[:, :3], "z": x[:, 3].long(), "energy": energy, "forces": pushes}
        for x, energy, pushes in zip(rows, energies, forces, strict=True)
    ]
    one = {"x": torch.cat(rows), "batch": torch.arange(4).repeat_interleave(3)}
    for form in (
        (rows, (energies, forces)),
        (arrays[0].numpy(), (np.array(energies)[:, None], arrays[2].numpy())),
        (graphs,),
        (one, (energies, torch.cat(forces))),
        (TensorDataset(*arrays),),
        (DataLoader(TensorDataset(*arrays), 2),),
    ):
        assert ad.score(model, *form) == pytest.approx(expected, rel=1e-3)
    assert ad.score(model, rows, (energies, None)).keys() == {
        "loss",
        "energies_mse",
        "energies_mae",
    }


def test_sets_and_particles_get_labels():
    sets = [normalize(draw(2 + k % 3, 2, seed=k)) * (1 + k % 2) for k in range(24)]
    model = compiled("inputs=vector, totals=2*scalar, hidden=6", lines="task classification")
    labels = ["near", "far"] * 12
    ad.fit(model, sets, labels, steps=30, rate=0.03, **QUICK)
    assert ad.predict(model, sets) == labels
    model = compiled("inputs=vector, outputs=2*scalar, hidden=6")
    labels = [[label] * len(each) for label, each in zip(labels, sets, strict=True)]
    assert ad.fit(model, sets, labels, steps=30, rate=0.03, **QUICK).metrics["train_accuracy"] > 0.9
    assert ad.predict(model, sets[:2]) == labels[:2]


def test_targets_that_break_the_laws_get_a_warning():
    model, rows = compiled("position=vector, outputs=vector, hidden=2"), draw(64, 1, 2)
    with pytest.warns(ad.AlgebraWarning, match="learn displacements"):
        ad.fit(model, rows, rows, epochs=3, **QUICK)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e, f: e, r"a pair `\(energies, forces\)`"),
        (lambda e, f: (e[1:], f), "3 sets but 2 energies"),
        (lambda e, f: ((0, np.nan, 0), f), r"energies\[1\] holds NaN"),
        (lambda e, f: (e, (*f[:2], f[2] / 0)), r"forces\[2\] holds an infinity"),
        (lambda e, f: (e, (f[0], f[0], f[2])), r"forces\[1\] has the shape \[2, 3\]"),
        (lambda e, f: (e, [each[:, :1] for each in f]), "1 numbers each, and the model gives 3"),
    ],
)
def test_bad_targets_are_named(change, message):
    rows, targets = clusters(3, (2, 3))
    with pytest.raises(ad.AlgebraError, match=message):
        ad.score(trained(), rows, change(*targets))
