import itertools
import re
from random import Random

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras.finite import automaton_fitting
from algebra_dsl.algebras.finite.exactness import machine_verdict
from algebra_dsl.algebras.finite.machines import Machine
from algebra_dsl.algebras.finite.search import annealing, refining
from algebra_dsl.algebras.finite.search.patterns import Editor
from algebra_dsl.algebras.finite.search.traces import Traces

TARGETS = np.array([[1, 0, 0], [2, 0, 1], [3, 1, 2], [3, 4, 0], [0, 4, 2]])
LABELS = np.array([[0, 1, 2], [0, 1, 2], [1, 1, 2], [3, 0, 2], [3, 2, 1]])


def compiled(theory="monoid W = <a, b, c |>", states=16):
    name = theory.split()[1] if " " in theory else theory
    model = f"model M of {name} {{ algebra automaton(states={states}) task classification }}"
    return ad.parse(f"{theory * (name != theory)}\n{model}").compile()


def run(words, targets=TARGETS, labels=LABELS):
    states, outputs = np.zeros(len(words), int), []
    for letters in words.T - 1:
        outputs.append(labels[states, letters])
        states = targets[states, letters]
    return np.column_stack(outputs)


def statuses(model):
    return {entry.status for entry in model.ledger.values()}


def test_a_machine_is_recovered_from_noisy_outputs():
    rng, model = np.random.default_rng(0), compiled()
    words, long = rng.integers(1, 4, (300, 20)), rng.integers(1, 4, (20, 200))
    noisy = np.where(rng.random(words.shape) < 0.1, rng.integers(4, size=words.shape), run(words))
    ad.fit(model, words, noisy, polish=True)
    assert model.algebra.describe() == {"states": 5, "rounded": True}
    assert ad.predict(model, long) == run(long).tolist()


def test_states_that_differ_only_much_later_are_told_apart():
    words, model = np.random.default_rng(0).integers(1, 4, (300, 20)), compiled()
    lock = np.array([[1, 0, 0], [1, 2, 0], [1, 0, 3], [1, 4, 0], [1, 0, 0]])
    opens = np.zeros_like(lock)
    opens[4, 2] = 1
    traces = model.algebra.traces((words, run(words, lock, opens)), 2)
    stalled = refining.refined(traces, np.zeros((1, 3), int), 16)
    assert stalled.errors > 0
    assert refining.deepened(stalled, 16).errors == 0


def test_a_machine_that_soon_falls_into_one_state_is_grown_from_short_prefixes():
    words = np.random.default_rng(0).integers(1, 4, (400, 40))
    falling = np.array([[1, 0, 2], [0, 1, 2], [2, 2, 2]])
    outputs = run(words, falling, np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]]))
    traces = compiled().algebra.traces((words, outputs), 2)
    assert refining.refined(traces, np.zeros((1, 3), int), 16).errors > 0
    assert refining.ScoredMachine(traces, refining.grown(traces, 16)).errors == 0


@pytest.mark.parametrize(
    ("targets", "labels", "passed"),
    [
        ([[0, 0, 0]], [[0, 1, 0]], True),
        ([[1, 0, 0], [0, 1, 1]], [[1, 0, 0], [0, 1, 1]], True),
        ([[0, 0, 0]], [[0, 0, 0]], False),
    ],
)
def test_only_a_machine_with_one_output_has_collapsed(targets, labels, passed):
    model = compiled(states=2)
    model.algebra.set_machine(Machine(np.array(targets), np.array(labels), 0))
    report = ad.check(model, pairs=32)
    assert (report.passed, report.separation.collapse) == (passed, None if passed else "constant")


def test_the_number_of_states_is_a_limit():
    words, model = np.random.default_rng(0).integers(1, 4, (200, 12)), compiled(states=3)
    ad.fit(model, words, run(words))
    assert model.algebra.describe()["states"] <= 3


def test_a_language_is_learned_from_long_words_alone(monkeypatch):
    monkeypatch.setattr(automaton_fitting, "_EDITS", 4_000)
    random, model = Random(0), compiled()

    def sample(count, length):
        words = [" ".join(random.choices("abc", k=length)) for _ in range(count)]
        return words, [bool(re.search("a b c", word)) for word in words]

    ad.fit(model, *sample(300, 18), polish=True)
    words, labels = sample(100, 40)
    assert ad.predict(model, words) == labels
    assert model.algebra.describe()["states"] == 4


def test_patterns_match_what_regular_expressions_do():
    words = np.array(list(itertools.product(range(3), repeat=5)))
    search = annealing.PatternSearch(Traces.of(words, words[:, 0], 3, 3), 64)
    editor, patterns = Editor(3, Random(1)), ()

    def letters(mask):
        return "[x" + "".join(str(each) for each in range(3) if mask >> each & 1) + "]"

    for _ in range(80):
        patterns = tuple(each for each in editor.edited(patterns) if len(each.steps) < 5)[:2]
        count = search._determinise(patterns)
        targets = search._targets[: 3 * count].reshape(count, 3).astype(int) // 3
        matches = run(words + 1, targets, search._matches[targets])[:, -1]
        for bit, (steps, gaps, phase) in enumerate(patterns):
            parts = [f"{letters(gaps[0])}*"]
            parts += [f"{letters(x)}{letters(y)}*" for x, y in zip(steps, gaps[1:], strict=True)]
            whole = "".join(parts)
            text = whole if phase is None else f"(?:{whole})*{''.join(parts[: phase + 1])}"
            expected = [bool(re.fullmatch(text, "".join(map(str, word)))) for word in words]
            assert (matches >> bit & 1).tolist() == expected, text


def test_relations_supply_what_the_examples_leave_out():
    model = compiled("Sym(3)")
    words = [list(word) for size in range(6) for word in itertools.product((1, 2), repeat=size)]

    def moved(word):
        point = 1
        for letter in map(abs, word):
            point = {letter: letter + 1, letter + 1: letter}.get(point, point)
        return point

    ad.fit(model, words, [*map(moved, words)], polish=True)
    long = np.random.default_rng(0).choice([1, 2, -1, -2], (30, 50)).tolist()
    assert statuses(model) == {"exact"}
    assert model.algebra.describe()["states"] == 3
    assert ad.predict(model, long) == [*map(moved, long)]
    assert ad.check(model, pairs=200).passed


def test_a_relation_that_the_data_break_is_not_made_exact():
    words = np.random.default_rng(0).integers(1, 4, (200, 12))
    model = compiled("monoid W = <a, b, c | a b = b a>")
    result = ad.fit(model, words, run(words), polish=True)
    assert not result.metrics["polish"]["applied"]
    assert model.ledger.weights()
    assert ad.predict(model, words) == run(words).tolist()


@pytest.mark.parametrize("law", ["a b = b a", "a a = 1", "a b a = b", "x y = y x", "x x = x"])
def test_a_verdict_agrees_with_trying_words(law):
    variables = sorted(set(law) & set("xy"))
    head = f"({', '.join(variables)})" * bool(variables)
    theory = ad.theory(f"monoid W {{ generators a, b  law it{head}: {law} }}")
    words = ["".join(x) for size in range(4) for x in itertools.product("ab", repeat=size)]
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(60):
        machine = Machine(*rng.integers(2, size=(2, 2, 2)) * rng.integers(2, size=(2, 1, 2)), 0)
        machine = machine.minimal(by_state=False)

        def label(word, machine=machine):
            state, last = 0, machine.empty_label
            for letter in map("ab".index, word):
                state, last = machine.targets[state, letter], machine.labels[state, letter]
            return last

        instances = (
            law.translate(
                str.maketrans(dict(zip(variables, chosen, strict=True)) | {" ": "", "1": ""})
            )
            for chosen in itertools.product(words[:7], repeat=len(variables))
        )
        holds = all(
            label(before + lhs + after) == label(before + rhs + after)
            for lhs, rhs in (each.split("=") for each in instances)
            for before, after in itertools.product(words[:7], words[:3])
        )
        assert machine_verdict(theory, theory.law("it"), machine).holds == holds
        verdicts.add(holds)
    assert verdicts == {True, False}


def test_soft_outputs_are_those_of_a_plain_loop():
    model = compiled(states=3)
    torch.nn.init.normal_(model.algebra.outputs)
    moves, outputs = model.algebra.transitions.softmax(-1), model.algebra.outputs.softmax(-1)
    first, second = outputs[2, 0], moves[1, 0] @ outputs[3]
    expected = torch.stack([outputs[0, 0], first, first, second])
    torch.testing.assert_close(model.prefixes(torch.tensor([[0, 2, 0, 3]])).exp()[0], expected)
    torch.testing.assert_close(model(torch.tensor([[2, 3, 0]])).exp()[0], second)


def test_polish_searches_after_descent_has_stalled():
    words, model = np.random.default_rng(0).integers(1, 4, (200, 12)), compiled()
    assert len(ad.fit(model, words, run(words), epochs=1, progress=False).history) == 1
    assert not model.algebra.is_rounded
    assert ad.polish(model, words, run(words)).applied
    assert ad.predict(model, words) == run(words).tolist()


def test_what_training_never_saw_is_named_with_its_row():
    words, model = np.random.default_rng(0).integers(1, 3, (50, 8)), compiled()
    ad.fit(model, words, run(words))
    with pytest.raises(ad.AlgebraError, match=r"inputs\[1\] has the letter `c`"):
        ad.predict(model, ["a b", "a c"])
    with pytest.raises(ad.AlgebraError, match=r"targets\[1\] has the label `9`"):
        ad.score(model, ["a b", "a a"], [[0, 1], [0, 9]])


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ad.AlgebraError, match="past its limit of 256"):
        compiled(states=257)
    with pytest.raises(ad.AlgebraError, match="labels=70"):
        ad.fit(compiled(), [[1] * size for size in range(70)], range(70))
