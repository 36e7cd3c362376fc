from dataclasses import replace

import pytest

import algebra_dsl as ad
from algebra_dsl import limits
from algebra_dsl.algebras import registry
from algebra_dsl.cli import main

PLUGIN = """
import torch
from algebra_dsl.algebras import Algebra, Verdict

class Sum(Algebra):
    feature_size = 2

    def operate(self, operation, *arguments):
        return sum(arguments)

    def sample(self, sort, extents, count, rng):
        return torch.randn(count, 2, generator=rng)

    def verdict(self, law):
        return Verdict(True, "addition keeps every law")

def build(call, context):
    return Sum(context.theory)
"""


@pytest.mark.parametrize(("theory", "status"), [("Semigroup", 0), ("Lattice", 1)])
def test_an_installed_algebra_is_found_and_its_claims_are_tested(
    tmp_path, monkeypatch, theory, status
):
    (tmp_path / "sums.py").write_text(PLUGIN)
    (metadata := tmp_path / "sums-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: sums\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[algebra_dsl.algebras]\nsums = sums:build\n")
    (tmp_path / "model.alg").write_text(f"model M of {theory} {{ algebra sums() exact all }}")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["check", str(tmp_path / "model.alg")]) == status


def test_an_algebra_that_a_program_registers_wins_except_in_saved_models(monkeypatch, tmp_path):
    program = ad.parse("model M of FreeAbelian(2) { algebra matrices(dim=4) }")
    program.compile().save(tmp_path / "built in")
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        ad.register_algebra(
            "matrices", lambda call, at: at.algebra(replace(call, name="rotations"))
        )
        assert program.compile().ledger["commute"].status == "exact"
        assert ad.load_model(tmp_path / "built in").ledger["commute"].status == "regularized"
        program.compile().save(tmp_path / "registered")
    with pytest.raises(ad.AlgebraError, match="Register it first"):
        ad.load_model(tmp_path / "registered")


def test_an_unknown_algebra_gets_a_suggestion():
    with pytest.raises(ad.AlgebraError, match="Did you mean `matrices`"):
        ad.parse("model M of Braid(3) { algebra matrixes(dim=2) }").compile()


def test_the_parts_of_an_algebra_count_together_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARAMETERS", 100)
    text = "model M of Free(2) { algebra blocks(%s) }"
    ad.parse(text % "matrices(dim=4), matrices(dim=4)").compile()
    with pytest.raises(ad.AlgebraError, match="needs 144 weights"):
        ad.parse(text % "matrices(dim=4), matrices(dim=4), matrices(dim=4)").compile()
