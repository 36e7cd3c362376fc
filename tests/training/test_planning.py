"""Training with no settings, on problems of the benchmark that are not kept for testing."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.representations.verification import require_laws
from algebra_dsl.training import search
from algebra_dsl.training.machine_start import machine_starts
from algebra_dsl.training.polish.long_words import share_of_false_returns
from benchmarks.learning_problems import PROBLEMS, TUNING
from tests.training.helpers import CORNERS, WORDS, build, fit

NAMED = {problem.name: problem for problem in TUNING}
CYCLE, ROUND = "group G = <a | a^23>", np.roll(np.eye(23), 1, 0)


def trained(problem, *lines, **settings):
    """The model, its metrics, and its error on long inputs."""
    short, (inputs, truth) = problem.examples(0)
    outputs = truth.shape[1] if truth.ndim == 2 else int(short[1].max()) + 1
    model = ad.parse(problem.source(outputs, *lines)).compile("M")
    metrics = ad.fit(model, *short, progress=False, **settings).metrics
    if truth.ndim == 1:
        return model, metrics, (model(inputs).argmax(1) != truth).float().mean()
    return model, metrics, (model(inputs) - truth).square().mean() / truth.var(0).mean()


@pytest.mark.parametrize(
    "problem",
    [
        replace(NAMED["triangles"], dim=4, scale=1e4, hidden=16),
        replace(NAMED["braid4_element"], dim=3, count=500),
        replace(NAMED["doubling"], theory="semigroup G = <a, b | a b b = b a>", dim=2, noise=0.02),
        replace(NAMED["klein_bottle"], dim=24, count=300),
        replace(NAMED["grid_wave"], count=500, noise=0),
    ],
    ids=lambda problem: problem.name,
)
@pytest.mark.sweep
def test_the_defaults_learn_and_end_exact(problem):
    model, metrics, error = trained(problem)
    assert error < 0.02
    assert {entry.status for entry in model.ledger.values()} == {"exact"}
    assert (metrics["learned"], metrics["warning"]) == (True, None)


def test_one_output_serves_two_classes():
    problem = replace(NAMED["braid4_element"], target="point", dim=4, count=400, noise=0)
    (words, labels), (long, truth) = problem.examples(0)
    model = ad.parse(problem.source(1)).compile("M")
    ad.fit(model, words, (labels == 3).long(), progress=False)
    assert ad.predict(model, long) == (truth == 3).long().tolist()


def test_counts_get_unipotent_matrices_and_so_grow_as_they_should():
    model, _, error = trained(replace(NAMED["heisenberg"], dim=3))
    moves = model.algebra.fixed.exact_table()[1:3, 0] - torch.eye(3)
    assert error < 0.005
    assert moves.matrix_power(3).abs().max() < 1e-12


@pytest.mark.parametrize(
    "problem",
    [
        replace(NAMED["doubling"], dim=2, count=300, noise=0.5),
        replace(NAMED["braid4_element"], theory=CYCLE, matrices=[ROUND], dim=2, count=300, noise=0),
    ],
    ids=["much noise", "classes that only long words reach"],
)
@pytest.mark.sweep
def test_examples_that_do_not_settle_long_words_are_said_not_to(problem):
    short, (_, truth) = problem.examples(0)
    model = ad.parse(problem.source(2 if truth.ndim == 2 else 24)).compile("M")
    with pytest.warns(ad.AlgebraWarning, match="do not settle long inputs"):
        ad.fit(model, *short, progress=False)


def test_a_restart_takes_other_signs_of_the_determinants_and_they_are_saved(tmp_path):
    problem = replace(NAMED["squares"], count=500)
    model, metrics, _ = trained(problem, steps=200)
    assert (metrics["attempts"], metrics["learned"]) == (2, True)
    model.save(tmp_path)
    assert (ad.load_model(tmp_path).algebra.generator_matrices().det() < 0).all()


def test_the_result_does_not_depend_on_the_origin_or_the_unit_of_the_targets():
    def outputs(origin, unit):
        model = build(algebra="matrices(dim=3)").double()
        fit(model, WORDS, origin + unit * torch.tensor(CORNERS).double(), epochs=30)
        return (model(WORDS) - origin) / unit

    torch.testing.assert_close(outputs(-3e7, 1e6), outputs(0, 1e-6))


def test_a_written_weight_counts_from_the_first_step():
    def first_loss(clause):
        return fit(build(rest=clause), WORDS, CORNERS, epochs=1, rate=0.01).history[0]["loss"]

    extra = first_loss("regularize all with weight=7") - first_loss("check all")
    assert extra == pytest.approx(7 * build().law_loss().item(), rel=1e-4)


def test_random_labels_are_tried_again_and_then_reported(monkeypatch):
    monkeypatch.setattr(search, "_ROUNDS", [(50, 6, 1e9)])
    rng = torch.Generator().manual_seed(0)
    words, labels = (torch.randint(1, 3, shape, generator=rng) for shape in [(400, 12), (400,)])
    with pytest.warns(ad.AlgebraWarning, match="learned nothing in 2 attempts"):
        metrics = ad.fit(build("linear(out=3)", ""), words, labels, progress=False).metrics
    assert metrics["learned"] is False


def test_a_model_that_is_too_small_is_said_to_have_learned_a_part(monkeypatch):
    monkeypatch.setattr(search, "_ROUNDS", [(200, 6, 1e9)])
    with pytest.warns(ad.AlgebraWarning, match="only a part"):
        trained(replace(NAMED["burau5"], dim=3, noise=0))


def test_the_matrices_behind_the_benchmark_keep_their_laws():
    for problem in (each for each in PROBLEMS if each.inputs != "grids"):
        theory = ad.parse(problem.source(1)).compile("M").theory
        require_laws(theory, np.array(problem.matrices, dtype=float))


@pytest.mark.parametrize("way", [1, -1], ids=["from the left", "from the right"])
def test_an_automaton_starts_matrices_that_follow_a_point(way):
    words = torch.randint(1, 5, (1500, 8), generator=torch.Generator().manual_seed(0))
    words[torch.arange(8) > torch.arange(1500)[:, None] % 8] = 0
    labels = torch.zeros(1500, dtype=torch.int64)
    for letter in words.T if way == 1 else words.T.flip(0):
        labels = labels + (letter == labels + 1).long() - ((letter == labels) & (letter > 0)).long()
    text = "model M of Sym(5) { algebra matrices(dim=6) readout linear(out=5) }"
    starts = [each for each, _ in machine_starts(ad.parse(text).compile(), words, labels)]
    assert any(start(words).argmax(1).equal(labels) for start in starts)
    assert all(start.update_ledger() or start.ledger["braid"].status == "exact" for start in starts)


def test_a_listed_action_starts_matrices_from_few_noisy_labels():
    problem = replace(NAMED["braid4_element"], dim=4, count=600, noise=0.3)
    short, (words, truth) = problem.examples(0)
    start, _ = next(machine_starts(ad.parse(problem.source(24)).compile("M"), *short))
    assert (start(words).argmax(1) == truth).float().mean() > 0.9


def test_targets_that_the_dtype_would_round_away_are_refused():
    times = 1.7e9 + np.arange(len(WORDS)) % 7
    with pytest.raises(ad.AlgebraError, match="float32 rounds away"):
        fit(build(), WORDS, times)
    assert fit(torch.nn.Linear(1, 1).double(), times[:, None], times).metrics["train_mse"] > 0
    assert fit(torch.nn.Linear(1, 1), times[:, None], 0 * times + 0.1).metrics["epochs"] == 2


def test_a_free_group_is_refitted_too():
    problem = replace(NAMED["klein_bottle"], theory="group G extends Free(2) {}", count=300, dim=3)
    _, metrics, error = trained(problem)
    assert metrics["polish"]["applied"]
    assert error < 0.02


@pytest.mark.parametrize(("order", "is_unfounded"), [(5, False), (13, True), (1000, False)])
def test_a_quotient_that_no_example_bears_out_is_noticed(order, is_unfounded):
    turn = f"[[cos(2*pi/{order}), -sin(2*pi/{order})], [sin(2*pi/{order}), cos(2*pi/{order})]]"
    model = ad.parse(f"model M of <a |> {{ algebra representation(a={turn}) }}").compile()
    words = (torch.arange(8) < torch.arange(9)[:, None]).long()
    assert (share_of_false_returns(model, words, torch.arange(9)) > 0.02) == is_unfounded


def test_a_model_that_its_pinned_generators_hold_back_is_told_so():
    model = build(algebra="matrices(dim=2)")
    model.algebra.pin(2 * torch.eye(2, dtype=torch.float64).expand(2, 1, 2, 2))
    model.update_ledger()
    with pytest.warns(ad.AlgebraWarning, match="generators of this one are pinned"):
        ad.fit(model, WORDS, CORNERS, steps=50, progress=False)
