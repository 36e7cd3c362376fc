import pytest
import torch

import algebra_dsl as ad
from tests.testing import zoo
from tests.testing.zoo import B3, signed_counts

S3 = zoo.product(zoo.table_of(zoo.disguised(zoo.reflections(2))))


def separation(function, theory):
    report = ad.check(function, theory, pairs=2000, max_length=24)
    assert report.passed, "a plain callable may be as coarse as it likes"
    assert bool(report.warnings) == bool(report.separation.collapse)
    return report.separation


@pytest.mark.parametrize(
    ("function", "theory", "collapse", "letters"),
    [
        (lambda w: torch.ones(len(w)), B3, "constant", 1),
        (lambda w: torch.zeros(len(w), 3), "Sym(4)", "constant", 1),
        (lambda w: w.sign().sum(1), B3, "abelian", 4),
        (lambda w: signed_counts(w), "monoid M = <a, b | >", "abelian", 4),
        (S3, B3, "quotient", 2),
        (lambda w: w.sum(1) % 3, "Cyclic(6)", "quotient", 3),
        (zoo.sl2, B3, "quotient", 12),
    ],
)
def test_a_collapse_is_named_with_a_witness(function, theory, collapse, letters):
    found = separation(function, theory)
    u, v = found.witness
    assert (found.collapse, len(u + v)) == (collapse, letters)
    assert ad.Engine(ad.theory(theory)).equal(u, v) is ad.Answer.NO
    torch.testing.assert_close(*(function(torch.tensor([word or [0]])) for word in (u, v)))


@pytest.mark.parametrize(
    ("function", "theory"),
    [(S3, "Sym(3)"), (signed_counts, "<a, b | [a, b]>"), (lambda w: w.sum(1) % 6, "Cyclic(6)")],
)
def test_a_faithful_function_separates(function, theory):
    found = separation(function, theory)
    assert found.collapse is None
    assert len(found.distances) > 20
    assert min(found.distances) > found.threshold


def test_a_trivial_group_has_nothing_to_separate():
    assert separation(lambda w: torch.ones(len(w)), "<a | a^2, a^3>").collapse is None


@pytest.mark.parametrize(("theory", "witness"), [("Cyclic(5)", ([-1], [1])), ("Sym(4)", None)])
def test_what_the_readout_sees_is_measured_against_conjugacy_classes(theory, witness):
    text = f"model M of {theory} {{ algebra representation() \n invariant conjugation }}"
    found = ad.check(ad.parse(text).compile(), pairs=400, max_length=12).separation
    assert found.witness == witness
    assert ("inverse" if witness else "no collapse") in found.summary
