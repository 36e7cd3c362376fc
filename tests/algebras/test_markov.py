import copy
import json
import pickle
from random import Random

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras.shared import markov
from algebra_dsl.theory.words import strand_count
from tests.algebras.r_matrices import ALEXANDER, JONES, SPIN_ONE, SWAP, model_of

TREFOIL, FIGURE_EIGHT = [1, 1, 1], [1, -2, 1, -2]
Q = 1.1 + 0.4j
JONES_IN_T = "[[1, 0, 0, 0], [0, 1 - t, t, 0], [0, 1, 0, 0], [0, 0, 0, 1]]"
TWO_SCALARS = "[[q, 0, 0, 0], [0, 0, p, 0], [0, 1/p, q - 1/q, 0], [0, 0, 0, -1/q]]"


def rebased(q, last):
    """A Hecke R-matrix in floats, in a basis where nothing is zero."""
    crossing = np.array([[q, 0, 0, 0], [0, 0, 1, 0], [0, 1, q - 1 / q, 0], [0, 0, 0, last]])
    basis = np.kron(*[np.array([[1, 0.3], [-0.4, 2j]])] * 2)
    return basis @ crossing @ np.linalg.inv(basis)


def traced(arguments, theory="Braid(4)", **options):
    return model_of(f"local({arguments})", theory, "invariant markov", **options).double()


@pytest.mark.parametrize(("name", "crossing"), [("jones", JONES), ("alexander", ALEXANDER)])
@pytest.mark.parametrize("path", ["polynomials", "gates"])
@pytest.mark.sweep
def test_the_traces_are_knotinfos_polynomials(data_folder, name, crossing, path):
    lines = (data_folder / "words" / "knot_polynomials.jsonl").read_text().splitlines()
    knots = [json.loads(line) for line in lines]
    algebra = traced(f"R={crossing}, q=1.1 + 0.4*I", "Braid(7)").algebra
    assert algebra._markov.polynomials is not None
    if path == "gates":
        algebra._markov.polynomials = None
    expected = [
        np.polyval(knot[name]["coefficients"][::-1], Q**2) * Q ** (2 * knot[name]["lowest"])
        for knot in knots
    ]
    traces = algebra.markov_trace([knot["word"] for knot in knots])
    assert traces.shape == (272, 1)
    np.testing.assert_allclose(traces[:, 0], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "bind"),
    [
        (f"R={JONES}, q=learned(complex, channels=2)", {}),
        (f"R={JONES}, q=I", {}),
        (f"R={ALEXANDER}, q=learned(real)", {}),
        (f"R={ALEXANDER}, q=1", {}),
        (f"R={JONES_IN_T}, t=learned(complex)", {}),
        (f"R={JONES_IN_T}, t=-2", {}),
        (f"R={JONES.replace('q', 'exp(I*x)')}, x=learned(real)", {}),
        (f"R={TWO_SCALARS}, q=learned(complex), p=learned(real)", {}),
        (f"R={TWO_SCALARS}, q=learned(complex), p=sqrt(2)*I", {}),
        (f"R={SPIN_ONE}, q=learned(complex)", {}),
        (f"R={SWAP}", {}),
        ("R=[[q]], q=learned(complex)", {}),
        ("R=R", {"R": 1e-3 * rebased(Q, Q)}),
        ("R=R", {"R": torch.from_numpy(rebased(Q, -1 / Q))}),
    ],
    ids=range(14),
)
@pytest.mark.sweep
def test_markov_moves_leave_the_trace_alone(arguments, bind):
    trace, random = traced(arguments, bind=bind).algebra.markov_trace, Random(0)
    words = [random.choices([1, -1, 2, -2], k=length) for length in range(1, 9)]
    for move in (
        lambda word: word[1:] + word[:1],
        lambda word: [-1, *word, 1],
        lambda word: [*word, strand_count(word)],
        lambda word: [*word, -strand_count(word)],
    ):
        torch.testing.assert_close(trace([*map(move, words)]), trace(words), atol=1e-9, rtol=1e-9)
    unknots = trace([[], [1], [-1, 2], [3, 1, -2]])
    torch.testing.assert_close(unknots, torch.ones_like(unknots))


def test_spin_one_gives_the_coloured_jones_polynomial():
    t = Q**2
    expected = t**6 - t**5 - t**4 + 2 * t**3 - t**2 - t + 3
    expected += t**-6 - t**-5 - t**-4 + 2 * t**-3 - t**-2 - t**-1
    algebra = traced(f"R={SPIN_ONE}, q=1.1 + 0.4*I").algebra
    assert algebra.markov_trace([FIGURE_EIGHT]).item() == pytest.approx(expected)
    assert algebra._markov.pattern.open_rows == 1


def test_the_strands_belong_to_the_word():
    trace = traced(f"R={JONES}, q=1.1 + 0.4*I").algebra.markov_trace
    knot, *links = trace(["[1, 1, 1]", "[1, 1, 1, 2, -2]", "{3, {1, 1, 1}}"])[:, 0].tolist()
    assert links == pytest.approx([knot * (Q + 1 / Q)] * 2)


def test_the_sign_of_a_link_is_continuous_around_the_circle():
    points = np.exp(1j * np.linspace(0, 2 * np.pi, 13)) * 1.1
    learned = traced(f"R={ALEXANDER}, q=learned(complex, start=points)", bind={"points": points})
    hopf = learned.algebra.markov_trace([[1, 1]])[0].detach()
    np.testing.assert_allclose(hopf, points - 1 / points, atol=1e-6)


def test_every_path_has_the_same_gradient(monkeypatch):
    model = traced(f"R={JONES}, q=learned(complex, channels=2)")
    (scalar,), words = model.parameters(), model.algebra.prepare([TREFOIL, FIGURE_EIGHT, [3], []])
    assert torch.autograd.gradcheck(lambda _: model(words), scalar)
    expected = torch.autograd.grad(model(words).sum(), scalar)
    monkeypatch.setattr(markov, "has_native_loops", lambda: False)
    torch.testing.assert_close(torch.autograd.grad(model(words).sum(), scalar), expected)


def test_a_word_too_long_for_its_polynomial_joins_the_batch():
    trace = traced(f"R={JONES}, q=exp(I*pi/4)").algebra.markov_trace
    # At t = i, a knot's Jones polynomial is -1 to the power of its Arf invariant.
    traces = trace([TREFOIL, [1, -2] * 50, [1] * 1001, [1] * 7])[:, 0]
    assert traces[[0, 2, 3]].tolist() == pytest.approx([-1, 1, 1])
    assert traces[1].abs() == pytest.approx(1)


def disguised(word, count):
    """A conjugate in which nothing cancels at sight: s2 is also s1 s2 s1 s2^-1 s1^-1."""
    return [1, -2] * count + word + [1, 2, 1, -2, -1, -1] * count


@pytest.mark.parametrize(
    "arguments",
    [
        f"R={JONES}, q=learned(complex, channels=4)",
        f"R={JONES_IN_T}, t=-2",
        f"R={TWO_SCALARS}, q=learned(complex), p=learned(real)",
    ],
    ids=range(3),
)
def test_long_braids_of_the_trefoil(arguments):
    model, trefoil = traced(arguments), [1, 1, 1, 2]
    words = [[1, -2] * 400 + trefoil + [2, -1] * 400, disguised(trefoil, 40), TREFOIL]
    traces = model.algebra.markov_trace(words)
    torch.testing.assert_close(traces, traces[2:].expand_as(traces), rtol=1e-9, atol=1e-9)
    if weights := list(model.parameters()):
        long, short = (torch.autograd.grad(model([each]).sum(), weights) for each in words[1:])
        torch.testing.assert_close(long, short)


def test_a_trace_that_rounding_swallows_is_refused():
    trace = traced("R=R", bind={"R": rebased(2, 2)}).algebra.markov_trace
    torch.testing.assert_close(trace([[1, -2] * 99 + [1, 2] + [2, -1] * 99]), trace([[1, 2]]))
    with pytest.raises(ad.AlgebraError, match="rounding swallows"):
        trace([disguised([1, 2], 40)])
    words = torch.tensor([[disguised([1, 2], 20)]])
    assert torch.vmap(traced(f"R={JONES}, q=2"))(words).isnan().all()


def test_a_polynomial_is_computed_once_and_the_store_is_bounded(monkeypatch):
    model, seen = traced(f"R={JONES}, q=learned(complex)"), []
    expand = markov.trace_polynomials
    monkeypatch.setattr(
        markov, "trace_polynomials", lambda g, w: seen.append(len(w)) or expand(g, w)
    )
    first = model([TREFOIL, TREFOIL, [2]])
    copy.deepcopy(model)([FIGURE_EIGHT, TREFOIL])
    assert seen == [2, 1]
    monkeypatch.setattr(markov, "_MOST_KEPT_BYTES", 0)
    torch.testing.assert_close(pickle.loads(pickle.dumps(model))([TREFOIL]), first[:1])
    assert seen == [2, 1, 1]


def test_each_prefix_is_closed_on_its_own_strands():
    model = traced(f"R={JONES}, q=learned(complex)")
    torch.testing.assert_close(model.prefixes([[1, 1, -3]])[0], model([[1], [1, 1], [1, 1, -3]]))
    assert model(torch.zeros(0, 3, dtype=torch.int64)).shape == (0, 3)
    torch.testing.assert_close(model([[]]), model([[1]]))


def test_check_passes_the_model_and_catches_a_wrong_weight():
    model = model_of(f"local(R={JONES}, q=learned(complex))", "Braid(3)", "invariant markov")
    assert ad.check(model, pairs=100).passed
    model.algebra._markov.polynomials.known.clear()
    model.algebra._markov.polynomials.gates[2] *= 2
    assert not ad.check(model, pairs=100)["markov"].passed


@pytest.mark.parametrize(
    ("algebra", "theory", "reason"),
    [
        (f"local(R={JONES.replace('q^3', 'q^4')}, q=learned(real))", "Braid(2)", "Yang-Baxter"),
        (f"local(R={JONES.replace('q^3', 'q^4')}, q=2)", "Braid(3)", "Yang-Baxter.*miss it"),
        ("local(R=[[1,0,0,0],[0,0,1,0],[0,1,0,0],[0,0,0,q]], q=1)", "monoid <a, b | >", "inverse"),
        ("local(R=[[1,0,0,1],[0,1,1,0],[0,1,-1,0],[-1,0,0,2]])", "Braid(3)", "Yang-Baxter"),
        ("local(R=[[1,q,0,0],[0,0,1,0],[0,1,0,0],[0,0,0,1]], q=2)", "Braid(3)", "enhancement"),
        ("matrices(dim=2)", "Braid(3)", "needs an R-matrix"),
        (f"blocks(local(R={SWAP}), matrices(dim=2))", "Braid(3)", "needs an R-matrix"),
    ],
)
def test_without_an_enhancement_the_reason_is_given(algebra, theory, reason):
    with pytest.raises(ad.AlgebraError, match=reason):
        model_of(algebra, theory, "invariant markov")
