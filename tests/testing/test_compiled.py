"""`check` on compiled models of words."""

import json
import math

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.cli import main
from tests.testing import zoo

PAIRS = 600
SL2 = torch.tensor(zoo.SL2).double()
BRAIDS = "model M of Braid(3) {{ algebra matrices(dim=2) \n readout mlp(hidden=[8], out=3) \n {} }}"


def braids(clauses="", generators=None, seed=0):
    """With `generators`, it computes with those matrices while its ledger stays as compiled."""
    model = ad.parse(BRAIDS.format(clauses)).compile(seed=seed)
    if generators is not None:
        model.algebra.pin(torch.as_tensor(generators).double()[:, None])
    return model


def failed(report):
    return {law.name for law in report.laws if not law.passed}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.sweep
def test_an_untrained_model_fails_its_regularized_law_only(seed):
    model = braids(seed=seed)
    report = ad.check(model, pairs=PAIRS)
    assert [(law.name, law.status) for law in report.laws] == [
        (entry.name, entry.status) for entry in model.ledger.values()
    ]
    assert failed(report) == {"braid"}
    assert report.counterexample == ([1, 2, 1], [2, 1, 2])
    assert "0.02" in str(report)


def test_an_error_that_a_context_magnifies_is_shown_and_not_held_against_the_tolerance():
    nearly = SL2 + 1e-3 * zoo.noise(2, 2, 2)
    # Only about one long context in a hundred magnifies the error that much.
    law = ad.check(braids(generators=nearly))["braid"]
    assert law.verdict == "within tolerance"
    assert 1e-4 < law.error < 0.02 < law.growth[-1].worst
    strict = braids("regularize braid with tolerance=0.00001", nearly)
    assert failed(ad.check(strict, pairs=PAIRS)) == {"braid"}
    assert ad.check(strict, pairs=PAIRS, tolerance=0.1).passed
    assert not ad.check(braids(generators=nearly), "Braid(3)", pairs=PAIRS).passed


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("generators", [SL2, zoo.disguised(SL2), 3 * zoo.disguised(SL2)])
@pytest.mark.sweep
def test_growing_matrices_raise_no_false_alarm(generators, dtype):
    model = braids("invariant conjugation", generators).to(dtype)
    model.update_ledger()
    report = ad.check(model, pairs=PAIRS)
    assert report.passed, report
    assert {law.status for law in report.laws} == {"exact"}


@pytest.mark.slow
def test_ill_conditioned_generators_raise_no_false_alarm():
    text = "model M of Free(2) { algebra matrices(dim=6, scale=3) \n invariant conjugation }"
    report = ad.check(ad.parse(text).compile(), pairs=2000)
    assert report.passed, report
    assert report["inverse"].growth[-1].worst > 0.1
    assert "overflow" in report.warnings[-1]


def test_an_exact_claim_is_not_taken_on_trust():
    model = braids(generators=SL2)
    model.update_ledger()
    model.algebra.fixed.table[1, 0, 0, 1] += 1e-3
    report = ad.check(model, pairs=PAIRS, tolerance=0.5)
    assert failed(report) == {"inverse", "braid"}
    assert report["braid"].status == "exact"


def test_the_output_is_tested_as_well_as_the_matrices():
    model = braids("invariant conjugation", SL2)
    model.invariant.forward = lambda runs: runs[0].flatten(1).repeat(1, 2)
    report = ad.check(model, pairs=PAIRS)
    assert failed(report) == {"conjugation"}
    assert report.counterexample is None

    model = braids(generators=SL2)
    model.register_forward_hook(lambda _, inputs, output: output + (inputs[0] < 0).sum(1)[:, None])
    assert failed(ad.check(model, pairs=PAIRS)) == {"inverse"}


@pytest.mark.parametrize("part", ["algebra", "readout"])
def test_nan_weights_fail(part):
    model = braids(generators=SL2 if part == "readout" else None)
    next(getattr(model, part).parameters()).data.view(-1)[0] = math.nan
    report = ad.check(model, pairs=PAIRS)
    assert report["inverse"].verdict == "not finite"
    assert part in report.faults[0]


@pytest.mark.parametrize(
    ("generators", "collapse", "passed"),
    [
        (torch.eye(2).expand(2, 2, 2), "constant", False),
        (torch.eye(2) + 1e-4 * zoo.noise(2, 2, 2), "constant", False),
        (SL2[[0, 0]], "abelian", True),
        (SL2[[0, 0]] + 1e-4 * zoo.noise(2, 2, 2), "abelian", True),
        (zoo.reflections(2), "quotient", True),
    ],
)
@pytest.mark.sweep
def test_the_trivial_representation_fails_and_other_quotients_warn(generators, collapse, passed):
    report = ad.check(braids(generators=generators), pairs=PAIRS)
    assert not failed(report)
    assert (report.separation.collapse, report.passed) == (collapse, passed)
    assert bool(report.warnings) == passed


def test_the_trivial_representation_of_the_trivial_group_passes():
    model = ad.parse("model M of <a | a^2, a^3> { algebra matrices(dim=2, scale=0) }").compile()
    assert ad.check(model, pairs=PAIRS).passed


def test_the_command(tmp_path, capsys):
    source = tmp_path / "model.alg"
    source.write_text(BRAIDS.format(""))
    assert main(["check", str(source), "--json", "--pairs", "100", "--seed", "3"]) == 1
    data = json.loads(capsys.readouterr().out)
    assert (data["passed"], data["seed"]) == (False, 3)
    assert [(law["name"], law["status"], law["passed"]) for law in data["laws"]][-2:] == [
        ("inverse", "exact", True),
        ("braid", "regularized", False),
    ]
    assert data["laws"][-1]["error"] > 0.02

    braids(generators=SL2).save(tmp_path / "run")
    assert main(["check", str(tmp_path / "run"), "--pairs", "100"]) == 0
    assert capsys.readouterr().out.startswith("PASSED")
    assert main(["check", str(source), "--tolerance", "-1"]) == 2


def test_a_flow_whose_rounding_spoils_a_fifth_of_the_cases_is_inconclusive():
    base = "vectors(dim=8, meet=min(x, y), join=max(x, y))"
    flow = "coupling(layers=16, affine=true)"
    text = f"model M of Lattice {{ algebra transport({base}, flow={flow}) }}"
    model, rng = ad.parse(text).compile(), torch.Generator().manual_seed(0)
    for weights in model.parameters():
        weights.data += torch.randn(weights.shape, generator=rng)
    law = ad.check(model)["meet_absorbs"]
    assert law.verdict == "inconclusive"
    assert law.noisy < law.cases / 2
    assert ad.check(model.double()).passed
