import random

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import predict
from algebra_dsl.training import attempts
from algebra_dsl.training.polish.polishing import PolishResult
from tests.training.helpers import CORNERS, WORDS, WRITHES, build, fit, same_weights, writhe

PADDED = torch.tensor([word + [0] * (3 - len(word)) for word in WORDS])
SIGNS = ["negative" if w < 0 else "positive" if w else "zero" for w in WRITHES]


def classifier(out=3, **keywords):
    return build(f"mlp(hidden=[16], out={out})", "classification", **keywords)


def test_regression_learns_the_task_and_the_relation():
    model = build(algebra="matrices(dim=3)")
    law_loss = model.law_loss().item()
    result = fit(model, WORDS, WRITHES, epochs=60, batch=32, rate=0.05)
    assert result.metrics["validation_accuracy"] == 1
    assert result.metrics["law_loss"] < law_loss / 100
    assert (result.metrics["train_examples"], result.metrics["validation_examples"]) == (77, 8)
    assert [entry["epoch"] for entry in result.history] == list(range(1, 61))
    assert (model.record.metrics, model.record.history) == (result.metrics, result.history)
    assert not model.training


def test_text_labels_come_back_also_after_saving(tmp_path):
    model = classifier()
    fit(model, WORDS, SIGNS, epochs=60, batch=32, rate=0.05, validation=0)
    model.save(tmp_path)
    assert model.record.classes == ["negative", "positive", "zero"]
    assert predict(ad.load_model(tmp_path), WORDS) == SIGNS


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([0, 2], [0, None, 2]), ([30, 1, 7], [1, 7, 30]), ([-1, 1], [-1, 1]), ([1.0, 0.0], [0, 1])],
)
def test_numbers_keep_their_own_output_where_they_can(labels, classes):
    model = classifier()
    fit(model, WORDS[: len(labels)], labels)
    assert model.record.classes == classes
    assert set(predict(model, WORDS)) <= set(labels)


def test_a_second_fit_keeps_the_outputs_of_known_labels():
    model = classifier()
    fit(model, WORDS[:2], ["y", "z"])
    fit(model, WORDS[:2], ["z", "a"])
    assert model.record.classes == ["y", "z", "a"]


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [
        (PADDED, torch.tensor(WRITHES)),
        (PADDED.numpy(), np.array(WRITHES, dtype=float)[:, None]),
        ([str(word) for word in WORDS], [torch.tensor([w]) for w in WRITHES]),
        (tuple(WORDS), tuple((w,) for w in WRITHES)),
    ],
)
def test_every_form_of_the_data_trains_alike(inputs, targets):
    plain, other = build(), build()
    fit(plain, WORDS, WRITHES)
    fit(other, inputs, targets)
    assert same_weights(plain, other)


def test_prefix_labels_are_learned_and_their_padding_is_ignored():
    ragged = [[int(writhe(word[: at + 1]) > 0) for at in range(len(word))] for word in WORDS]
    padded = torch.tensor([row + [7] * (3 - len(row)) for row in ragged])
    first, second = classifier(2), classifier(2)
    metrics = fit(first, WORDS, ragged, epochs=40, batch=32, rate=0.05).metrics
    fit(second, WORDS, padded, epochs=40, batch=32, rate=0.05)
    assert metrics["per_prefix"]
    assert predict(first, WORDS) == ragged
    assert same_weights(first, second)


def test_seeds_reproduce_and_leave_the_global_state_alone():
    models = [build() for _ in range(3)]
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    for model, seed in zip(models, (5, 5, 6), strict=True):
        fit(model, WORDS, WRITHES, seed=seed, batch=16)
    assert same_weights(models[0], models[1])
    assert not same_weights(models[0], models[2])
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()
    assert before[2] == random.getstate()


def test_explicit_validation_data_is_scored_and_not_trained_on():
    with_it, without = build(), build()
    metrics = fit(with_it, WORDS, WRITHES, validation=([[1], [2]], [50, 70])).metrics
    fit(without, WORDS, WRITHES, validation=0)
    errors = (with_it([[1], [2]])[:, 0] - torch.tensor([50, 70])).abs()
    assert metrics["validation_mae"] == pytest.approx(errors.mean().item())
    assert same_weights(with_it, without)


def test_the_task_follows_the_targets_without_a_task_line():
    numbers, labels = build(task=""), build("linear(out=3)", task="")
    assert "train_mse" in fit(numbers, WORDS, WRITHES).metrics
    assert "train_mse" not in fit(labels, WORDS, SIGNS).metrics


def test_progress_goes_to_standard_error(capsys):
    ad.fit(build(), WORDS, WRITHES, epochs=1)
    out, err = capsys.readouterr()
    assert not out
    assert "validation_loss" in err


def test_restarts_go_on_while_the_goal_is_missed_and_keep_the_best():
    results = [fit(build(), WORDS, WRITHES, restarts=n, goal=0).metrics for n in range(5)]
    losses = [metrics["validation_loss"] for metrics in results]
    assert [metrics["attempts"] for metrics in results] == [1, 2, 3, 4, 5]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0]
    assert fit(build(), WORDS, WRITHES, restarts=4, goal=1e6).metrics["attempts"] == 1


def test_a_collapsed_model_is_reported_and_restarted():
    def collapsed():
        model = build()
        torch.nn.init.zeros_(model.algebra.block.codes)
        return model

    assert "trivial" in fit(collapsed(), WORDS, WRITHES, rate=1e-6).metrics["collapse"]
    metrics = fit(collapsed(), WORDS, WRITHES, rate=1e-6, restarts=3, goal=1e6).metrics
    assert (metrics["collapse"], metrics["attempts"]) == (None, 2)


def test_a_refused_polish_calls_for_a_restart(monkeypatch):
    real, calls = attempts.polish_model, []

    def refuse_once(model, *rest):
        calls.append(model)
        if len(calls) == 1:
            return PolishResult(False, "kept the model as trained")
        return real(model, None)

    monkeypatch.setattr(attempts, "polish_model", refuse_once)
    model = build(algebra="matrices(dim=4)", rest="regularize braid with weight=0.1")
    settings = {"epochs": 60, "batch": 32, "rate": 0.05, "validation": 0}
    metrics = fit(model, WORDS, CORNERS, polish=True, restarts=3, **settings).metrics
    assert (metrics["attempts"], model.ledger["braid"].status) == (2, "exact")


def test_separation_keeps_the_generators_from_commuting():
    def distance(separation):
        model = build()
        fit(model, WORDS, WRITHES, epochs=100, rate=0.05, separation=separation)
        return torch.dist(*model.represent([[1, 2], [2, 1]]))

    assert distance(0) < 0.3 < 0.9 < distance(10)


def test_polish_is_asked_for_and_the_metrics_follow_it():
    model = build(algebra="matrices(dim=4)", rest="regularize braid with weight=0.1")
    assert fit(model, WORDS, CORNERS).metrics["polish"] is None
    settings = {"epochs": 60, "batch": 32, "rate": 0.05, "validation": 0}
    metrics = fit(model, WORDS, CORNERS, polish=True, **settings).metrics
    errors = (model(WORDS)[:, 0] - torch.tensor(CORNERS)).abs()
    assert model.ledger["braid"].status == "exact"
    assert metrics["train_mae"] == pytest.approx(errors.mean().item(), rel=1e-3, abs=1e-7)


def test_a_grid_model_learns_and_refuses_nan():
    program = ad.parse("""
        model Axes of Plane { algebra rotations(dim=4) }
        group Plane = <x, y | [x, y]>
        model M of Grid {
          algebra directional(beside=Axes.x, above=Axes.y)
          readout mlp(hidden=[16], out=4)
        }""")
    model, grids, labels = program.compile("M"), torch.eye(4).view(4, 2, 2), list("abcd")
    fit(model, grids, labels, epochs=150, rate=0.05)
    assert predict(model, grids) == labels
    grids[2, 0, 0] = torch.nan
    with pytest.raises(ad.AlgebraError, match=r"inputs\[2\] holds NaN"):
        fit(model, grids, labels)


def test_a_model_with_a_bound_flow_restarts_too():
    text = "model M of Semigroup { algebra transport(vectors(dim=2, product=x + y), flow=own) }"
    own = ad.parse(text.replace("own", "coupling(layers=1)")).compile().algebra.flow
    model = ad.parse(text.replace(") }", ")\n readout linear(out=1) }")).compile(bind={"own": own})
    start = model.readout[0].weight.clone()
    metrics = fit(model, torch.eye(2), [1, 2], rate=1e-9, restarts=5, goal=0).metrics
    assert metrics["attempts"] == 6
    assert not torch.allclose(model.readout[0].weight, start)


@pytest.mark.parametrize(
    ("task", "inputs", "targets", "keywords", "message"),
    [
        ("regression", WORDS, WRITHES[1:], {}, "85 inputs but 84 targets"),
        ("regression", [[1]], [[1, 2, 3]], {}, r"shape \[1, 3\].*\[1, 2\]"),
        ("regression", [[1]], ["cat"], {}, "task classification"),
        ("regression", [[1], [2]], [[1, 2], [1]], {}, "same count of numbers"),
        ("regression", [[1], [2]], [[1, 2], [1, float("nan")]], {}, r"targets\[1\] holds NaN"),
        ("regression", [[1]], [[1, 1e40]], {}, "infinite in float32"),
        ("regression", [], [], {}, "no examples"),
        ("regression", [[1]], None, {}, "needs targets"),
        ("classification", WORDS, SIGNS, {}, "3 classes, but the model has 2 outputs"),
        ("classification", [[1], [2]], [0, 0.5], {}, r"targets\[1\] holds 0.5"),
        ("classification", [[1], [2]], ["a", None], {}, r"targets\[1\] holds None"),
        ("classification", [[1, 2], [1, 2]], [[0, 1], [0]], {}, "1 labels for a word of 2"),
        ("classification", [[1]], "a", {}, "must be a list"),
        ("classification", [[1]], [0], {"goal": 99}, "from 0 to 1"),
        ("classification", [[1]], [0], {"epoch": 3}, "Did you mean `epochs`"),
        ("classification", [[1]], [0], {"seed": -1}, "`seed` is a whole number"),
        ("classification", [[1]], [0], {"validation": ([[1]], [])}, "in the validation data"),
    ],
)
def test_bad_input_is_refused_before_any_change(task, inputs, targets, keywords, message):
    model = build("linear(out=2)", task)
    with pytest.raises(ad.AlgebraError, match=message):
        fit(model, inputs, targets, **keywords)
    assert same_weights(model, build("linear(out=2)", task))
    assert model.record.classes is None


@pytest.mark.parametrize(
    ("model", "words", "target", "rate", "message"),
    [
        ({}, WORDS, 1, 1e4, "exponential of a generator overflowed(?s:.*)rate of 10000"),
        ({"algebra": "matrices(dim=4, scale=2)"}, [[1] * 999, [-1] * 999], 1, 0.01, "999 letters"),
        (
            {"algebra": "matrices(dim=4, scale=8)", "rest": "regularize braid with weight=1e30"},
            [[]],
            1,
            0.01,
            "law loss of `braid`",
        ),
        ({"task": "regression(loss=mse)"}, WORDS, 1e30, 0.01, r"target of size 1e\+30"),
    ],
)
def test_a_stop_on_nan_names_the_cause(model, words, target, rate, message):
    trained = build(**model)
    with pytest.raises(ad.AlgebraError, match=f"NaN at step.*{message}"):
        fit(trained, words, [target] * len(words), rate=rate, batch=8)
    assert same_weights(trained, build(**model))


def test_predict_refuses_a_word_that_overflows():
    model = classifier(algebra="matrices(dim=4, scale=2)")
    with pytest.raises(ad.AlgebraError, match=r"inputs\[1\] .* not finite in float32"):
        predict(model, [[1], [1] * 999 + [-2] * 999])


def test_steps_are_counted_in_epochs_and_a_later_epochs_wins():
    model = build(rest="train steps=20, batch=16, validation=0")
    steps_per_epoch = -(-len(WORDS) // 16)
    assert len(fit(model, WORDS, WRITHES, epochs=None).history) == -(-20 // steps_per_epoch)
    assert len(fit(model, WORDS, WRITHES, epochs=1).history) == 1
    with pytest.raises(ad.AlgebraError, match="both say how long"):
        fit(model, WORDS, WRITHES, epochs=1, steps=5)
