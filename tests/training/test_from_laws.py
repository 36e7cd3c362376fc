import json

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.training.collapse import collapse_of
from tests.training.helpers import command

CROSSING = "model M of Braid(3) { algebra local(R=learned(real)) invariant markov }"


def fitted(text, **settings):
    model = ad.parse(text).compile("M")
    return model, ad.fit(model, progress=False, **settings).metrics


def test_an_r_matrix_is_found_that_is_no_swap_and_gives_a_knot_invariant(capsys, tmp_path):
    (tmp_path / "m.alg").write_text(CROSSING)
    with pytest.raises(ad.AlgebraError, match="Yang-Baxter"):
        ad.parse(CROSSING).compile()(["s1"])
    status, out, _ = command(capsys, "train", tmp_path / "m.alg", "--out", tmp_path / "r", "--json")
    assert (status, json.loads(out)["warning"]) == (0, None)
    model = ad.load_model(tmp_path / "r", dtype=torch.float64)
    crossing = model.represent(["s1"])[0, ::2, ::2].numpy()
    first, second = np.kron(crossing, np.eye(2)), np.kron(np.eye(2), crossing)
    size = np.abs(first @ second).max()
    assert np.abs(first @ second @ first - second @ first @ second).max() < 1e-10 * size
    assert np.abs(first @ second - second @ first).max() > 0.1 * size
    assert abs(crossing[[0, 2, 1, 3]].trace()) < 0.9 * 2 * np.linalg.norm(crossing)
    unknot, trefoil, moved = model.algebra.markov_trace(["s1", "s1^3", "s2 s1^3 s2^-2"])[:, 0]
    assert abs(trefoil - moved) < 1e-8 < 0.1 < abs(trefoil - unknot)
    given = ad.parse(CROSSING.replace("learned(real)", "R")).compile(bind={"R": crossing})
    assert given.ledger["markov"].status == "exact"


@pytest.mark.parametrize(
    "text",
    [
        "model M of Sym(4) { algebra matrices(dim=3) }",
        "model M of SO3 { algebra matrices(dim=3) }",
        "model M of Cyclic(3) { algebra rotations(dim=2) }",
        "monoid G = <a, b | a a = a, b b = b> model M of G { algebra matrices(dim=3) }",
    ],
)
@pytest.mark.sweep
def test_the_laws_alone_give_exact_constants_that_have_not_collapsed(text):
    model, metrics = fitted(text)
    assert {entry.status for entry in model.ledger.values()} == {"exact"}
    assert (metrics["collapse"], metrics["warning"]) == (None, None)


def test_where_only_a_trivial_solution_exists_that_is_said():
    text = "model M of Cyclic(3) { algebra vectors(dim=2, product=x + y, identity=0, inverse=-x) }"
    with pytest.warns(ad.AlgebraWarning, match="collapsed.*trivial"):
        fitted(text)


def test_networks_learn_their_laws_without_becoming_constant():
    text = "model M of Semigroup { algebra networks(dim=2, hidden=[16]) }"
    model, metrics = fitted(text, steps=200)
    values = model.evaluate("a * b", a=torch.randn(100, 2), b=torch.randn(100, 2))
    assert metrics["law_loss"] < 0.02 * values.var(0).mean()


def test_a_model_with_no_law_to_learn_needs_examples():
    with pytest.raises(ad.AlgebraError, match="no law to learn"):
        fitted("model M of Sym(3) { algebra representation() readout linear(out=2) }")


def test_identity_matrices_are_a_collapse_even_if_no_elements_are_known_to_differ():
    higman = "<a, b, c, d | a^b = a^2, b^c = b^2, c^d = c^2, d^a = d^2>"
    for theory, is_collapse in ((higman, True), ("<a | a^2, a^3>", False)):
        model = ad.parse(f"model M of {theory} {{ algebra matrices(dim=1, scale=0) }}").compile()
        assert bool(collapse_of(model)) == is_collapse
