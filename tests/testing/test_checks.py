import json
import random

import numpy as np
import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.syntax import read_words
from algebra_dsl.testing import adapt
from tests.testing import zoo
from tests.testing.zoo import B3, signed_counts, sl2

QUICK = {"pairs": 300, "max_length": 16}


def trace(words):
    return sl2(words).diagonal(dim1=1, dim2=2).sum(1)


def failed(report):
    return {law.name for law in report.laws if not law.passed}


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.double(),
        lambda x: x.bfloat16(),
        lambda x: x > 0,
        lambda x: x.numpy().astype(np.uint8),
        lambda x: x.tolist(),
        lambda x: list(x),
        lambda x: x * 1j,
        lambda x: x + 2**60,
        lambda x: x.squeeze(),
    ],
)
@pytest.mark.sweep
def test_outputs_of_any_type_are_compared(convert):
    assert ad.check(lambda w: convert(signed_counts(w).sum(1)), B3, **QUICK).passed
    assert failed(ad.check(lambda w: convert(signed_counts(w)), B3, **QUICK)) == {"braid"}


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_tolerances_are_relative(scale):
    growing = zoo.CORRECT["growing in float32"].build()
    assert ad.check(lambda w: scale * growing(w), B3, **QUICK).passed
    assert not ad.check(lambda w: scale * signed_counts(w).float(), B3, **QUICK).passed


def test_a_masked_logit_hides_no_fault():
    def masked(function):
        return lambda w: nn.functional.pad(function(w).flatten(1).float(), (0, 1), value=-1e9)

    assert ad.check(masked(zoo.CORRECT["growing in float32"].build()), B3, **QUICK).passed
    report = ad.check(masked(signed_counts), B3, **QUICK)
    assert failed(report) == {"braid"}
    assert report["braid"].counterexample.outputs[0].tolist() == [2, 1, -1e9]


def test_widened_outputs_are_allowed_the_rounding_of_float32():
    narrow = zoo.numpy_product(zoo.table_of(zoo.disguised(zoo.SL2)))
    assert ad.check(lambda w: narrow(w).tolist(), B3, **QUICK).passed
    halves = ad.check(lambda w: sl2(w).double() / 2 + 1e-8 * (zoo.letters(w) > 6), B3, **QUICK)
    assert not halves.passed


def test_a_tolerance_replaces_rounding():
    model = zoo.BROKEN["a thousandth in float32"].build()
    report = ad.check(model, B3, tolerance=0.5, pairs=300, max_length=6)
    assert report.passed
    assert (report["braid"].verdict, report["braid"].tolerance) == ("within tolerance", 0.5)


def test_the_report_tells_rounding_from_violation_and_shows_growth():
    report = ad.check(zoo.BROKEN["a thousandth in float32"].build(), B3)
    assert [law.verdict for law in report.laws] == ["no error", "rounding", "violated"]
    growth = report["inverse"].growth
    assert [point.length for point in growth] == [0, 1, 2, 4, 8, 16, 32, 64, 128]
    assert growth[-1].worst > 10 * growth[0].worst


def test_a_law_with_variables_is_tested_on_longer_words_than_letters():
    theory = "group G { generators a, b \n law square(x): x^2 = 1 }"
    assert ad.check(lambda w: signed_counts(w) % 2, theory, **QUICK).passed
    dihedral = zoo.product(zoo.table_of(zoo.reflections(2)))
    report = ad.check(dihedral, theory, **QUICK)
    assert failed(report) == {"square"}
    assert len(report.counterexample[0]) == 4


def test_renamed_axioms_and_semigroups():
    renamed = """theory G {
        op times(x, y) as * \n op one() \n op undo(x) \n generators a, b
        law brackets(x, y, z): (x * y) * z = x * (y * z)
        law neutral(x): one * x = x
        law cancel(x): undo(x) * x = one
    }"""
    assert failed(ad.check(lambda w: (w != 0).sum(1), renamed, **QUICK)) == {"cancel"}
    assert failed(ad.check(lambda w: w[:, 0] * 0 + (w == 0).sum(1) // 2, renamed, **QUICK)) == {
        "neutral"
    }
    semigroup = "theory S extends Semigroup { generators a, b }"
    assert failed(ad.check(lambda w: w[:, -1], semigroup, **QUICK)) == {"padding"}


@pytest.mark.parametrize(
    ("invariance", "kept_by", "name", "words"),
    [
        ("conjugation", trace, "conjugation", ([1], [2, 1, -2])),
        ("inversion", trace, "inversion", ([1], [-1])),
        ({"s1": "s2", "s[2]": [1]}, trace, "automorphism", ([1], [2])),
    ],
)
@pytest.mark.sweep
def test_invariances_beyond_the_relations(invariance, kept_by, name, words):
    assert ad.check(kept_by, B3, invariances=[invariance], **QUICK)[name].passed
    report = ad.check(sl2, B3, invariances=invariance, **QUICK)
    assert failed(report) == {name}
    assert report[name].counterexample.words == words
    assert report.counterexample is None, "those two words are not equal in the theory"


def test_the_same_seed_gives_the_same_report_even_with_dropout():
    model = zoo.BROKEN["dropout"].build()
    first, again, other = (ad.check(model, B3, seed=seed, **QUICK) for seed in (5, 5, 6))
    assert first.to_json() == again.to_json()
    assert first.to_json()["laws"] != other.to_json()["laws"]
    assert "dropout" in first.warnings[-1]
    assert "seed=5" in str(first)
    assert ad.check(model.eval(), B3, **QUICK).passed


def test_everything_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = zoo.ReadOut(zoo.SL2_TABLE, nn.BatchNorm1d(4), nn.Dropout().eval())
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    assert not ad.check(model, B3, **QUICK).passed
    assert not ad.check(lambda w: sl2(w) + (zoo.letters(w) > 5), B3, **QUICK).passed

    assert [part.training for part in model.layers] == [True, False]
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    assert not list(tmp_path.iterdir())


def test_no_word_is_longer_than_max_length_and_calls_are_bounded():
    shapes = []

    def model(words):
        shapes.append(words.shape)
        return words.sign().sum(1)

    report = ad.check(model, B3, pairs=20_000, max_length=10)
    assert max(length for _, length in shapes) == 10
    assert max(shape.numel() for shape in shapes) <= 2**15
    assert sum(law.cases for law in report.laws) > 19_000


def test_a_relation_that_does_not_fit_is_not_passed():
    report = ad.check(lambda w: w.sum(1), "Cyclic(40)", **QUICK)
    assert not report.passed
    assert [law.verdict for law in report.laws if not law.passed] == ["untested"]
    assert "could not be tested on 1 of" in str(report)


def test_a_long_relation_is_halved_to_fit():
    assert ad.check(lambda w: w.sum(1) % 20, "Cyclic(20)", **QUICK).passed
    report = ad.check(lambda w: w.sum(1), "Cyclic(20)", **QUICK)
    assert report.counterexample == ([1] * 10, [-1] * 10)


def test_a_function_that_refuses_long_words_is_tested_on_the_rest():
    def model(words):
        return (words.sign() * torch.ones(20)[torch.arange(words.shape[1])]).sum(1)

    report = ad.check(model, B3, pairs=300)
    assert report.passed
    assert "IndexError" in report.warnings[-1]


@pytest.mark.parametrize(
    ("encoding", "model"),
    [
        ("tokens", lambda ids: torch.tensor([0, 1, 1, -1, -1])[ids].sum(1)),
        ("one_hot", lambda codes: codes.sum(1) @ torch.tensor([1.0, 1, -1, -1])),
        ("lists", lambda lists: [sum(letter // abs(letter) for letter in w) for w in lists]),
        ("text", lambda texts: np.sign(read_words(texts, ad.theory(B3))).sum(1)),
        ({0: 2, 1: 3, 2: 4, -1: 0, -2: 1}, lambda ids: (ids - 2).sign().sum(1)),
        (lambda words: words.T, lambda columns: columns.sign().sum(0)),
    ],
)
def test_adapters(encoding, model):
    adapted = adapt(model, B3, encoding)
    assert int(adapted(torch.tensor([[1, 2, 2, -1, 0]]))[0]) == 2
    assert ad.check(adapted, B3, pairs=50, max_length=8).passed


def test_an_adapter_pads_to_a_fixed_width():
    report = ad.check(
        adapt(lambda w: w.sign() @ torch.ones(12).long(), B3, width=12), B3, pairs=300
    )
    assert report.passed
    assert not report.notes


def test_reports_print_and_serialise():
    def model(words):
        return signed_counts(words) / (words[:, 0] != -1)[:, None]

    model.name = "<script>"
    report = ad.check(model, "<a, b | a b = b a>", **QUICK)
    assert not report
    assert "a^-1 a" in str(report)
    assert "not finite" in str(report)
    assert "<script>" not in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()
    data = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert data["counterexample"] == list(report.counterexample)
    assert {"name", "status", "passed", "error"} <= set(data["laws"][0])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((sl2,), {}, "without a theory"),
        ((3, B3), {}, "cannot check"),
        ((sl2, 3), {}, "expected a theory"),
        ((sl2, "Lattice"), {}, "has no words"),
        ((lambda w: w, B3), {}, "one output for the whole word"),
        ((lambda w: w.sum(), B3), {}, "batch first"),
        ((lambda w: {"label": "a"}, B3), {}, "holds no numbers"),
        ((nn.Embedding(5, 2), B3), {}, "IndexError"),
        ((sl2, B3), {"pairs": 0}, "`pairs`"),
        ((sl2, B3), {"seed": -1}, "`seed`"),
        ((sl2, B3), {"tolerance": float("nan")}, "`tolerance`"),
        ((sl2, B3), {"invariances": "conjugaton"}, "Did you mean `conjugation`"),
        ((sl2, B3), {"invariances": {"s1": "s1^2"}}, "not an automorphism"),
        ((sl2, B3), {"invariances": {"s1 s2": "s1"}}, "not a generator"),
        ((sl2, "monoid M = <a | a^2 = a>"), {"invariances": "inversion"}, "not a group"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.check(*arguments, **options)
