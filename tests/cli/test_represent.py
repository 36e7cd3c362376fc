import json

import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.cli import main

Q8 = "<i, j | i^4, i^2 = j^2, i^j = i^-1>"


def represent(capsys, *words):
    status = main(["represent", *map(str, words)])
    return status, *capsys.readouterr()


def test_json_holds_the_matrices_and_the_verdict(capsys):
    status, out, _ = represent(capsys, Q8, "--json")
    result = json.loads(out)
    assert (status, result["faithful"], np.shape(result["matrices"])) == (0, True, (2, 4, 4))
    assert result["residual"] < 1e-10
    assert result["pieces"][0]["type"] == "quaternionic"


def test_an_impossible_request_exits_with_1(capsys):
    status, out, err = represent(capsys, Q8, "--dim", 3, "--json")
    assert (status, json.loads(out)["impossible"]) == (1, True)
    assert "no faithful real representation in 3 dimensions" in err


def test_an_export_can_be_given_back_and_is_verified(capsys, tmp_path):
    path = tmp_path / "matrices.npz"
    assert represent(capsys, "<a, b | a^2, b^3, (a b)^5>", "--out", path)[0] == 0
    status, out, _ = represent(capsys, "<a, b | a^2, b^3>", "--given", path)
    assert (status, "faithful   no" in out, "a =" in out) == (0, True, True)
    status, _, err = represent(capsys, "<a, b | a^2, b^2>", "--given", path)
    assert (status, "b^2 = 1 is off" in err) == (1, True)


def test_a_lie_algebra_gets_independent_matrices(capsys):
    status, out, _ = represent(capsys, "SO3", "--json")
    assert (status, np.shape(json.loads(out)["matrices"])) == (0, (3, 3, 3))
    assert represent(capsys, "SO3", "--dim", 2)[0] == 1


def test_a_saved_model_is_described(capsys, tmp_path):
    ad.parse("model M of Sym(4) { algebra representation(dim=4) }").compile().save(tmp_path)
    status, out, _ = represent(capsys, tmp_path)
    assert (status, "3 (real) + 1 (trivial)" in out) == (0, True)


def test_complex_matrices_are_described_as_real_ones(capsys, tmp_path):
    program = ad.parse("model M of Cyclic(4) { algebra representation(a=[[i]]) }")
    program.compile(bind={"i": 1j}).save(tmp_path)
    status, out, _ = represent(capsys, tmp_path)
    assert (status, "A + Bi" in out, "[[ 0. -1.]\n [ 1.  0.]]" in out) == (0, True, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("Sym(3)", "--dim", 0), "from 1"),
        (("Sym(3)", "--out", "matrices.txt"), ".json, .npy or .npz"),
        (("Sym(3)", "--given", "absent.json"), "cannot read"),
        (("Sym(3)", "--compact"), "does not apply"),
        (("Sym(3)", "--seconds", 0), "positive"),
        (("Lattice",), "not a group"),
    ],
)
def test_bad_input_exits_with_2(capsys, words, cause):
    status, out, err = represent(capsys, *words)
    assert (status, out, cause in err) == (2, "", True)
