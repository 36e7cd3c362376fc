"""One contract over every kind of claim, each with a right function and a broken one."""

import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from algebra_dsl.laws import choices
from algebra_dsl.laws.equations import EquationClaim
from algebra_dsl.laws.reading import Options, read_claim
from tests.testing.zoo import noise

POINTS, ROWS = noise(6, 4, 3).float(), noise(12, 3).float()
WORDS = torch.randint(1, 3, (32, 6), generator=torch.Generator().manual_seed(0))
COMMUTES = ad.theory("theory T { op f(x, y)  law commutes(a, b): f(a, b) = f(b, a) }")


class Kind(NamedTuple):
    laws: Any
    function: Callable[..., Any]
    """Of the size of a fault, and then of the inputs."""
    options: dict[str, Any]


def parity(words):
    return (1 - 2 * (words != 0).long()).cumprod(1).float()


KINDS = {
    "words": Kind("Sym(3)", lambda c, w: parity(w)[:, -1] + c * (w == 1).sum(1), {"inputs": WORDS}),
    "positions": Kind(
        "Sym(3)",
        lambda c, w: parity(w) + c * (w == 1).cumsum(1),
        {"inputs": WORDS, "per_position": True},
    ),
    "a symmetry of words": Kind(
        "Free(2)",
        lambda c, w: w.sign().sum(1).abs() + c * w.sign().sum(1),
        {"inputs": WORDS, "letters": [0, 1, 2, -1, -2], "invariances": "inversion"},
    ),
    "a finite action": Kind(
        actions.flips(), lambda c, x: x.sum(2) + c * x[..., 0], {"inputs": POINTS}
    ),
    "a theory that acts": Kind("SO(3)", lambda c, x: x.norm(dim=1) + c * x[:, 0], {"inputs": ROWS}),
    "a finite theory that acts": Kind(
        "Sym(3)", lambda c, x: x.sum(1) + c * x[:, 0], {"inputs": ROWS}
    ),
    "parts": Kind(
        {"x": actions.rigid_motions(3), "mass": None},
        lambda c, x, mass: {"pull": mass[..., None] * (x - (1 + c) * x.mean(1, True))},
        {"inputs": {"x": POINTS, "mass": POINTS[..., 0].abs()}, "outputs": actions.rotations(3)},
    ),
    "one molecule": Kind(
        actions.rotations(3), lambda c, x: x.var(0).sum() + c * x[0, 0], {"inputs": ROWS}
    ),
    "operations": Kind(COMMUTES, lambda c, x, y: x * y + c * x, {"latents": ROWS}),
}
kinds = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def arguments(kind, fault, wrap=lambda result: result):
    def function(*inputs, **keywords):
        return wrap(kind.function(fault, *inputs, **keywords))

    return (
        (ad.interpret(kind.laws, f=function), None)
        if kind.laws is COMMUTES
        else (function, kind.laws)
    )


def checked(kind, fault, **changes):
    return ad.check(*arguments(kind, fault, **changes), **kind.options, pairs=100)


def claim_of(kind, fault):
    function, laws = arguments(kind, fault)
    if laws is None:
        return EquationClaim(function, COMMUTES.laws[0], ROWS)
    return read_claim(function, laws, Options(**kind.options), trains=False)


@kinds
def test_the_check_and_the_loss_take_the_same_arguments_and_agree(kind):
    assert all(law.passed for law in checked(kind, 0.0).laws)
    assert ad.law_loss(*arguments(kind, 0.0), **kind.options) < 1e-10
    fault = torch.tensor(0.5, requires_grad=True)
    loss = sum(ad.law_loss(*arguments(kind, fault), **kind.options) for _ in range(3))
    assert torch.autograd.grad(loss, fault)[0] > 1e-3


@kinds
@pytest.mark.sweep
def test_a_failure_is_shrunk_by_hypothesis_and_replays(kind, monkeypatch):
    calls, find = [], choices.find
    monkeypatch.setattr(choices, "find", lambda *a, **k: calls.append(1) or find(*a, **k))
    report = checked(kind, 0.5)
    example = next(law.counterexample for law in report.laws if not law.passed)
    assert calls
    assert not torch.equal(*example.outputs)
    assert report.to_json() == checked(kind, 0.5).to_json()


@kinds
@pytest.mark.sweep
def test_a_reused_buffer_hides_nothing(kind):
    buffer = torch.empty(100_000)

    def into_buffer(result):
        values = result["pull"] if isinstance(result, dict) else result
        return buffer[: values.numel()].view(values.shape).copy_(values)

    assert "violated" in {law.verdict for law in checked(kind, 0.5, wrap=into_buffer).laws}
    function, laws = arguments(kind, 0.5, into_buffer)
    assert sum(ad.law_loss(function, laws, **kind.options) for _ in range(3)) > 1e-3


@kinds
@pytest.mark.sweep
def test_the_strategy_gives_cases_that_tell_right_from_broken(kind):
    right, broken, gaps = claim_of(kind, 0.0), claim_of(kind, 0.5), []

    @settings(max_examples=80)
    @given(right.strategy())
    def tries(case):
        if len(case := right.applicable(case)):
            assert len(case) == 1
            for lhs, rhs in right.sides(case):
                torch.testing.assert_close(lhs, rhs, rtol=1e-3, atol=1e-3)
            gaps.extend((lhs - rhs).abs().max() for lhs, rhs in broken.sides(case))
            assert all(right.describe(case, 0).sides)

    tries()
    assert max(gaps) > 0.01


def test_fit_reads_its_laws_in_the_same_way():
    net = nn.Linear(3, 1)
    before = ad.law_loss(net, "SO(3)", ROWS, rng=torch.Generator().manual_seed(0))
    ad.fit(
        net, ROWS, torch.ones(12), laws="SO(3)", steps=60, rate=0.05, validation=0, progress=False
    )
    assert ad.law_loss(net, "SO(3)", ROWS, rng=torch.Generator().manual_seed(0)) < before / 10


@settings(max_examples=2)
@given(st.integers(1, 3))
def test_a_check_may_run_inside_a_hypothesis_test(weight):
    assert not ad.check(lambda x: weight * x[:, 0], actions.flips(), inputs=ROWS)


def shrunk(given, fails):
    def build(chooser):
        return tuple(chooser.number(each, each) for each in given)

    return choices.shrink(build, fails, 300)


def test_a_failure_too_rare_to_generate_is_shrunk():
    def fails(numbers):
        return numbers[1] == 123_456 and numbers[3] >= 654_321

    assert shrunk([9, 123_456, 9, 999_999], fails) == (0, 123_456, 0, 654_321)
    assert shrunk([1, 2, 3, 4], fails) is None


def test_nothing_is_left_in_the_folder_where_the_process_started(tmp_path):
    script = (
        "from algebra_dsl.laws.choices import shrink\n"
        "print(shrink(lambda chooser: [chooser.number(9, 9)], lambda found: found[0] > 3, 50))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"[4]"
    assert not list(tmp_path.iterdir())
