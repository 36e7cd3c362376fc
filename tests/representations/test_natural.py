"""Matrices for theories that are given by what they do, and given matrices for Lie algebras."""

import json

import numpy as np
import pytest
import torch
from scipy.linalg import expm

import algebra_dsl as ad
from algebra_dsl.cli import main
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.verification import represents_group
from tests.given_groups import MODULAR, SQUARE, puzzle

FREE = "matrices(a=[[1, 2], [0, 1]], b=[[1, 0], [2, 1]])"


def found(text, dim=None):
    return ad.find_representation(ad.theory(text), dim)


def test_a_group_gets_its_own_matrices():
    assert found(SQUARE).matrices.tolist() == [[[0, -1], [1, 0]], [[1, 0], [0, -1]]]
    assert found("Alt(4)").matrices.argmax(axis=2).tolist() == [[1, 2, 0, 3], [1, 3, 2, 0]]
    assert found(MODULAR, 3).matrices[0].tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert found(MODULAR).faithful is True


@pytest.mark.parametrize(
    ("text", "dim", "expected"),
    [
        ("Alt(5)", 3, 3),
        ("matrices([[I]])", None, 2),
        ("matrices(mod=3, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])", None, 4),
        (f"product(Alt(4), {MODULAR})", None, 6),
        ("product(O(2), SO3, Sym(3))", None, 7),
        ("SO(3)", 5, 5),
        # These are as they were before they had an action of their own.
        ("Sym(4)", None, 3),
        ("Cyclic(2)", None, 1),
        ("SE3", None, 6),
    ],
)
def test_sizes(text, dim, expected):
    result = found(text, dim)
    assert (result.dim, result.faithful) == (expected, True)
    assert result.residual < 1e-10


def test_laws_that_do_not_define_a_group_are_not_solved_for_it():
    with pytest.raises(ad.NoRepresentation, match="relations that define"):
        found("matrices(a=diag(2, 2, 2), b=diag(1024, 1024, 1024))", 2)


@pytest.mark.parametrize(
    ("text", "metric", "count"),
    [("SO(2)", [1, 1], 1), ("O(5)", [1] * 5, 10), ("Lorentz", [1, -1, -1, -1], 6)],
)
def test_the_classical_groups_keep_their_metrics(text, metric, count):
    result = found(text)
    assert (len(result.matrices), result.faithful) == (count, True)
    for element in (*map(expm, result.matrices), *result.discrete):
        np.testing.assert_allclose(element.T * metric @ element, np.diag(metric), atol=1e-12)
    assert np.linalg.det(result.discrete).tolist() == [-1] * text.startswith("O")


def test_the_four_vector_is_found_from_the_lorentz_brackets():
    matrices = ad.find_representation(ad.theory("Lorentz").as_presentation(), 4).matrices
    # A whole turn leaves a vector as it is, and negates a spinor.
    np.testing.assert_allclose(expm(2 * np.pi * matrices[0]), np.eye(4), atol=1e-8)


def test_the_command_exports_discrete_generators_and_verifies_given_ones(tmp_path, capsys):
    path = str(tmp_path / "turns.npz")
    assert main(["represent", "O(3)", "--out", path]) == 0
    assert np.load(path)["discrete"].tolist() == [np.diag([-1, 1, 1]).tolist()]
    capsys.readouterr()
    assert main(["represent", "O(3)", "--given", path, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["faithful"] is True
    np.save(tmp_path / "wrong.npy", 2 * found("SO3").matrices)
    assert main(["represent", "SO3", "--given", str(tmp_path / "wrong.npy")]) == 1
    assert "break the bracket [J1, J2] = J3" in capsys.readouterr().err


def compiled(theory, algebra, clauses="", **bind):
    text = f"{theory}\nmodel M of {theory.name} {{ algebra {algebra} {clauses} }}"
    return ad.parse(text).compile(bind=bind)


def test_a_model_takes_given_matrices_for_a_lie_algebra():
    spins = found("lie L = matrices([[0, I], [I, 0]], [[0, -1], [1, 0]], diag(I, -I))").matrices / 2
    model = compiled(ad.theory("SO3"), "representation(generators=X)", "exact all", X=spins)
    np.testing.assert_allclose(model.algebra.generator_matrices(), spins)
    with pytest.raises(ad.AlgebraError, match="Their negatives would do"):
        compiled(ad.theory("SO3"), "representation(generators=X)", X=-spins)
    model = compiled(ad.theory("SO2"), "representation(J=[[0, -2], [2, 0]])")
    assert model.algebra.generator_matrices().tolist() == [[[0, -2], [2, 0]]]


def test_the_ledger_tells_the_groups_own_matrices_from_others_that_keep_its_laws():
    own = compiled(puzzle("Pocket"), "representation()", "exact all")
    assert own.ledger["all_relations"].status == "exact"
    assert ad.check(own, pairs=32).passed
    entry = compiled(puzzle("Pocket"), "matrices(dim=2)").ledger["all_relations"]
    assert (entry.status, "not known to define Pocket" in entry.reason) == ("checked", True)
    with pytest.raises(ad.AlgebraError, match="`all_relations` cannot be exact"):
        compiled(ad.theory(FREE), "matrices(dim=2)", "exact all")
    assert "all_relations" not in compiled(ad.theory(SQUARE), "matrices(dim=2)").ledger


UNDERSTATED = "group G { generators a = (1..9), b = (1,2) law orders: a^9 = 1, b^2 = 1 }"


def test_matrices_that_keep_the_laws_but_not_the_group_are_caught():
    theory = ad.theory(UNDERSTATED)
    with pytest.raises(ad.AlgebraError, match="break a relation"):
        compiled(theory, "representation(a=permutation([2, 3, 1]), b=permutation([2, 1, 3]))")
    model = compiled(theory, "matrices(dim=3)")
    model.algebra.pin(torch.eye(3, dtype=torch.float64)[torch.tensor([[[1, 2, 0]], [[1, 0, 2]]])])
    model.update_ledger()
    report = ad.check(model, pairs=32)
    assert (model.ledger["orders"].status, report["orders"].passed) == ("exact", True)
    assert (model.ledger["all_relations"].status, report.passed) == ("checked", False)


def test_signed_permutations_are_proved_or_refuted_and_other_matrices_left_in_doubt():
    theory = ad.theory(UNDERSTATED)
    facts, own = TheoryFacts(theory), ad.find_representation(theory).matrices
    signed = own * np.array([1, -1])[:, None, None]
    assert represents_group(facts, signed) is ad.Answer.YES
    assert represents_group(facts, np.array([np.roll(np.eye(3), 1, 0), np.eye(3)])) is ad.Answer.NO
    basis = np.eye(9) + np.eye(9, k=1) / 2
    described = ad.describe_representation(theory, basis @ own @ np.linalg.inv(basis))
    assert (described.doubtful, described.faithful) == (True, "unknown")
