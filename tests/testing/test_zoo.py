"""The checker against models whose faults, or lack of them, are known."""

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.kernels.fixed_words import pad_words
from tests.testing.zoo import BROKEN, CORRECT


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.sweep
def test_a_broken_model_is_caught_with_default_settings(name):
    specimen = BROKEN[name]
    model, theory = specimen.build(), ad.theory(specimen.theory)
    report = ad.check(model, theory)

    assert not report.passed
    u, v = report.counterexample
    assert ad.Engine(theory).equal(u, v) is ad.Answer.YES
    if specimen.broken:
        assert {law.name for law in report.laws if not law.passed} == specimen.broken
    if isinstance(specimen.smallest, int):
        assert len(u + v) == specimen.smallest
    elif specimen.smallest:
        assert (u, v) == specimen.smallest
    if not report.notes:
        first, second = (torch.as_tensor(model(pad_words([word or [0]]))) for word in (u, v))
        assert not torch.equal(first, second)


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.sweep
def test_a_correct_model_raises_no_false_alarm(name):
    specimen = CORRECT[name]
    for seed in range(2):
        report = ad.check(specimen.build(), specimen.theory, pairs=800, seed=seed)
        assert report.passed, report
        assert report.counterexample is None
