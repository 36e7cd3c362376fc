import json

import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.cli import main

REFERENCE = {
    "min(x, y)": np.minimum,
    "max(x, y)": np.maximum,
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "2 * x + 2 * y": lambda x, y: 2 * x + 2 * y,
    "x @ y": lambda x, y: (x.reshape(-1, 4, 4) @ y.reshape(-1, 4, 4)).reshape(-1, 16),
    "roll(x) + y": lambda x, y: np.roll(x, 1, 1) + y,
}


def ranked(capsys, *arguments):
    assert main(["rank", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)["algebras"]


def test_the_lattice_table_agrees_with_signed_samples(capsys):
    rows = ranked(capsys, "DistributiveLattice")
    assert len({frozenset(row["operations"].values()) for row in rows}) == len(rows) == 28
    a, b, c = np.random.default_rng(0).integers(-9, 10, (3, 200, 16))
    for row in rows:
        expected = {}
        for name, other in (("meet", "join"), ("join", "meet")):
            f, g = (REFERENCE[row["operations"][each]] for each in (name, other))
            expected[f"{name}_commutes"] = f(a, b) == f(b, a)
            expected[f"{name}_associates"] = f(f(a, b), c) == f(a, f(b, c))
            expected[f"{name}_absorbs"] = f(a, g(a, b)) == a
            expected[f"{name}_distributes"] = f(a, g(b, c)) == g(f(a, b), f(a, c))
        assert {law["name"]: law["holds"] for law in row["laws"]} == {
            name: "yes" if same.all() else "no" for name, same in expected.items()
        }
    kept = {tuple(row["operations"].values()): row["kept"] for row in rows}
    assert list(kept.values()) == sorted(kept.values(), reverse=True)
    assert (kept["min(x, y)", "max(x, y)"], kept["max(x, y)", "x * y"]) == (8, 4)


def test_the_best_row_compiles_with_every_law_exact(capsys):
    best = ranked(capsys, "AbelianGroup", "--dim", "4")[0]
    assert best["operations"] == {"product": "x + y", "identity": "0", "inverse": "-x"}
    model = ad.parse(f"model M of AbelianGroup {{ algebra {best['algebra']} exact all }}").compile()
    assert len(model.ledger) == best["kept"]


def test_a_users_ternary_theory(tmp_path, capsys):
    path = tmp_path / "median.alg"
    path.write_text(
        "theory Median {\n op m(p, q, r)\n law most(a, b): m(a, a, b) = a = m(b, a, a) }"
    )
    assert main(["rank", str(path)]) == 0
    assert (
        "best: vectors(dim=16, m=max(min(p, q), min(q, r), min(p, r)))" in capsys.readouterr().out
    )


@pytest.mark.parametrize("dim", ["10", "-4", "1000000000000"])
def test_a_bad_dimension_is_refused(dim, capsys):
    assert main(["rank", "Lattice", "--dim", dim]) == 2
    assert "square" in capsys.readouterr().err
