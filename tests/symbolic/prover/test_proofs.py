import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
import z3

import algebra_dsl as ad
from algebra_dsl.budget import Budget
from algebra_dsl.symbolic.prover import effort, proofs
from algebra_dsl.symbolic.prover.formulas import evaluate, read_formula
from algebra_dsl.symbolic.prover.proofs import FormulaAlgebra
from algebra_dsl.syntax import parse_expression
from tests.processes import run_script

COMMUTES = "f(a, b) = f(b, a)"
ASSOCIATES = "f(f(a, b), c) = f(a, f(b, c))"
PROJECTS = "f(a, b) = a"


def formula_algebra(theory, dim, **expressions):
    formulas = {
        op.name: read_formula(
            parse_expression(expressions[op.name]), {each.name: dim for each in op.parameters}, dim
        )
        for op in theory.operations
    }
    return FormulaAlgebra(theory, {"Element": dim}, formulas)


def prove(expression, equation, dim=4, **options):
    variables = "a, b, c" if "c" in equation else "a, b"
    text = f"theory T {{\n op f(x, y)\n law it({variables}): {equation}\n}}"
    theory = ad.parse(text).theory("T")
    return formula_algebra(theory, dim, f=expression).prove(theory.law("it"), **options)


CASES = [
    ("max(x, y)", ASSOCIATES, 4, "yes"),
    ("x + y - x * y", ASSOCIATES, 4, "yes"),
    ("abs(x) * y", ASSOCIATES, 4, "yes"),
    ("(x + y) / 2", COMMUTES, 4, "yes"),
    ("(x + y) / 2", ASSOCIATES, 4, "no"),
    ("0.1 * x + 0.2 * x + 0.7 * x", PROJECTS, 4, "yes"),
    # What samples would miss.
    ("min(x + y, 1000)", ASSOCIATES, 4, "no"),
    ("x + 1e-12 * y", PROJECTS, 4, "no"),
    ("max(x, y - 1e9)", PROJECTS, 4, "no"),
    ("x^1000000 * y", ASSOCIATES, 4, "unknown"),
    # The dimension matters.
    ("roll(x) + y", COMMUTES, 1, "yes"),
    ("roll(x) + y", COMMUTES, 64, "no"),
    ("roll(roll(x))", PROJECTS, 2, "yes"),
    ("roll(x, 6)", PROJECTS, 3, "yes"),
    ("roll(x, 6)", PROJECTS, 64, "no"),
    ("roll(roll(x, -5), 5)", PROJECTS, 64, "yes"),
    ("x @ y", COMMUTES, 1, "yes"),
    ("x @ y", COMMUTES, 4, "no"),
    ("matmul(x, y)", ASSOCIATES, 1024, "yes"),
    ("x + y + 2 * (x @ y)", ASSOCIATES, 64, "yes"),
    ("x @ y + 1", ASSOCIATES, 4, "no"),
    ("x @ 1", PROJECTS, 4, "no"),
    ("x * eye", PROJECTS, 4, "no"),
    ("transpose(transpose(y) @ transpose(x))", ASSOCIATES, 9, "yes"),
    ("x + 1e-9 * eye * roll(eye, 4) * y", PROJECTS, 9, "no"),
    ("sum(x * y)", COMMUTES, 5, "yes"),
    ("sum(x) + y", ASSOCIATES, 5, "no"),
    # Partial functions.
    ("x * y / y", PROJECTS, 4, "no"),
    ("x + 0 * (1 / y)", PROJECTS, 4, "no"),
    ("x * y^-1 * y", PROJECTS, 4, "no"),
    ("x * (1 + y^2) / (1 + y^2)", PROJECTS, 4, "yes"),
    ("sqrt(x^2 + y^2)", ASSOCIATES, 4, "yes"),
    ("sqrt(x * y)", COMMUTES, 4, "no"),
    ("x + inf - inf", PROJECTS, 4, "no"),
    ("tanh(x + y)", COMMUTES, 4, "yes"),
    ("tanh(x + y)", ASSOCIATES, 4, "no"),
    ("log(exp(x) + exp(y))", COMMUTES, 4, "yes"),
    ("log(exp(x) + exp(y))", ASSOCIATES, 4, "unknown"),
]


@pytest.mark.parametrize(("expression", "equation", "dim", "answer"), CASES)
def test_answers(expression, equation, dim, answer):
    proof = prove(expression, equation, dim)
    assert proof.answer == answer
    assert (proof.counterexample is not None) == (answer == "no")


@pytest.mark.parametrize(
    ("expression", "equation", "dim"), [case[:3] for case in CASES if case[3] == "no"]
)
def test_no_false_law_is_proved_when_the_search_misses_it(expression, equation, dim, monkeypatch):
    monkeypatch.setattr(proofs, "search", lambda *_: None)
    assert prove(expression, equation, dim).answer != "yes"


@pytest.mark.parametrize("searching", [True, False])
@pytest.mark.parametrize("expression", ["x - y", "roll(x, 3) + y", "x @ y", "roll(x @ y) + y"])
def test_a_counterexample_is_real(expression, searching, monkeypatch):
    if not searching:
        monkeypatch.setattr(proofs, "search", lambda *_: None)
    found = prove(expression, COMMUTES, 9).counterexample
    formula = read_formula(parse_expression(expression), {"x": 9, "y": 9}, 9)
    a, b = (np.array([found.values[name]]) for name in "ab")
    sides = [evaluate(formula, pair, np, a)[0, found.coordinate] for pair in ([a, b], [b, a])]
    assert sides == pytest.approx([found.lhs, found.rhs])
    assert sides[0] != sides[1]


def test_a_counterexample_is_small():
    found = prove("x @ y", COMMUTES, 256).counterexample
    assert sum(np.count_nonzero(vector) for vector in found.values.values()) == 2
    assert "others: 0" in str(found)


def test_max_plus_is_a_semiring():
    theory = ad.theory("Semiring")
    algebra = formula_algebra(theory, 8, plus="max(x, y)", times="x + y", zero="-inf", one="0")
    assert algebra.infinities == {"Element": {-math.inf}}
    assert all(algebra.prove(law).answer for law in theory.laws)


def test_variables_range_over_the_infinities_that_terms_reach():
    theory = ad.parse("""theory T extends AbelianGroup {
      op bottom()
    }""").theory("T")
    algebra = formula_algebra(theory, 2, product="x + y", inverse="-x", identity="0", bottom="-inf")
    assert algebra.infinities == {"Element": {-math.inf, math.inf}}
    found = algebra.prove(theory.law("inverse")).counterexample
    assert math.isinf(found.values["a"][0])
    assert "undefined" in str(found)


def test_the_commutator_is_a_lie_bracket():
    theory = ad.theory("SO3")
    algebra = formula_algebra(theory, 64, bracket="x @ y - y @ x")
    assert algebra.prove(theory.law("jacobi")).answer
    assert algebra.prove(theory.law("antisymmetry")).answer
    assert formula_algebra(theory, 4, bracket="x - y").prove(theory.law("antisymmetry")).answer
    assert formula_algebra(theory, 4, bracket="x @ y").prove(theory.law("jacobi")).answer == "no"


def test_a_proof_out_of_time_is_unknown():
    expression = "transpose(transpose(y) @ transpose(x)) + 0 * roll(x)"
    assert prove(expression, ASSOCIATES, 1024, budget=Budget(seconds=0.05)).answer == "unknown"


HARD = ("x * y / sqrt(1 + x^2 + y^2)", ASSOCIATES)


def test_the_limit_is_on_steps_and_not_on_any_clock(monkeypatch):
    """z3 takes about 90,000 steps here. The clocks stand still, so only the count can stop it."""
    monkeypatch.setattr(proofs, "search", lambda *_: None)
    monkeypatch.setattr(effort, "time", SimpleNamespace(monotonic=float, thread_time=float))
    monkeypatch.setattr(effort, "_OTHER_STEPS_PER_SECOND", 1000)
    assert prove(*HARD, budget=Budget(seconds=10)).answer == "unknown"
    assert prove(*HARD, budget=Budget(seconds=5000)).answer == "yes"


def test_a_proof_waits_for_a_busy_machine(monkeypatch):
    """The first alarm rings after 2 ms in which, by its own clock, the thread never ran."""
    monkeypatch.setattr(
        effort, "time", SimpleNamespace(monotonic=time.monotonic, thread_time=float)
    )
    monkeypatch.setattr(effort, "_PATIENCE", 0.0003)
    assert prove(*HARD).answer == "yes"


def test_a_query_whose_steps_are_slow_is_stopped(monkeypatch):
    monkeypatch.setattr(proofs, "search", lambda *_: None)
    monkeypatch.setattr(effort, "_OTHER_STEPS_PER_SECOND", 1e12)
    expression = "(x + y + x * y) * (1 + x^2) / (1 + x^2) + 0 * sum(x * y)^9"
    assert prove(expression, ASSOCIATES, budget=Budget(seconds=0.02)).answer == "unknown"


def test_no_proof_touches_the_global_context(monkeypatch):
    monkeypatch.setattr(proofs, "search", lambda *_: None)
    monkeypatch.setattr(z3.z3, "main_ctx", lambda: pytest.fail("z3's global context was used"))
    for expression in ("x^0 / y", "max(x, -inf) - y", "sqrt(log(tanh(exp(x)))) + y", "x * eye"):
        assert prove(expression, COMMUTES).answer != "yes"


THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
import algebra_dsl as ad

def statuses(shift):
    text = "model M of Semiring {\\n algebra vectors(dim=4, plus=max(x, y), times=x + y + %d, "
    model = ad.parse((text + "zero=-inf, one=-%d)\\n exact all\\n}") % (shift, shift)).compile()
    return {entry.status for entry in model.ledger.values()}

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(2) as pool:
    assert list(pool.map(statuses, range(6))) == [{"exact"}] * 6
"""


def test_vectors_compile_in_two_threads():
    """In a process of its own, because a shared context ends it."""
    assert run_script(THREADS)[0] == 0
