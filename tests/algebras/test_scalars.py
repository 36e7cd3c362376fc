"""Scalars and complex entries, in `representation`, `local` and `blocks`."""

from functools import reduce

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.kernels import prefix_products, word_product
from tests.algebras.r_matrices import JONES, SWAP, model_of

BURAU = "s1=[[-t, 1], [0, 1]], s2=[[1, 0], [t, -t]]"
WORD = [1, -2, 1, 1, -2]


def product_of(generators, word):
    letters = [generators[k - 1] if k > 0 else np.linalg.inv(generators[-k - 1]) for k in word]
    return reduce(np.matmul, letters)


def burau(t):
    return product_of(np.array([[[-t, 1], [0, 1]], [[1, 0], [t, -t]]]), WORD)


@pytest.mark.parametrize(
    ("scalar", "bind", "value"),
    [
        (", t=0.5", {}, 0.5),
        (", t=1.1 + 0.4*I", {}, 1.1 + 0.4j),
        (", t=sqrt(-4)", {}, 2j),
        (", t=learned(real, start=2)", {}, 2),
        (", t=learned(complex, start=I/2)", {}, 0.5j),
        ("", {"t": torch.tensor(0.5)}, 0.5),
        ("", {"t": np.complex64(2j)}, 2j),
        (", t=learned(real, start=I)", {"I": np.int64(2)}, 2),
    ],
)
def test_buraus_matrices(scalar, bind, value, tmp_path):
    model = model_of(f"representation({BURAU}{scalar})", "Braid(3)", "exact all", bind=bind)
    model.save(tmp_path)
    for each in (model, ad.load_model(tmp_path)):
        matrix = each.half().to(torch.float64).represent([WORD])[0].detach()
        assert matrix.is_complex() == isinstance(value, complex)
        np.testing.assert_allclose(matrix, burau(value), atol=1e-12)
        assert each([WORD]).shape == (1, each.feature_size)


def test_a_scalar_is_learned():
    model = model_of(f"representation({BURAU}, t=learned(complex, start=I))", "Braid(3)")
    target = model_of(f"representation({BURAU}, t=0.3 + 0.8*I)", "Braid(3)")
    words = [[1], [2, 1], [-1, 2], [2, 2]]
    ad.fit(model, words, target(words), epochs=80, rate=0.05, validation=0, progress=False)
    assert model.algebra.scalars["t"].item() == pytest.approx(0.3 + 0.8j, abs=0.01)


@pytest.mark.parametrize("product", [word_product, prefix_products])
def test_complex_products_have_the_right_gradient(product):
    table = torch.randn(3, 2, 2, dtype=torch.complex128, generator=torch.manual_seed(0))
    words = torch.tensor([[1, 2, 0, -1]])
    last = product(table, words).reshape(-1, 2, 2)[-1]
    torch.testing.assert_close(last, table[1] @ table[2] @ table[2])
    assert torch.autograd.gradcheck(lambda each: product(each, words), table.requires_grad_())


def test_a_complex_cast_is_refused_and_loses_nothing():
    model = model_of(f"representation({BURAU}, t=I)", "Braid(3)")
    with pytest.raises(ad.AlgebraError, match="complex"):
        model.to(torch.complex64)
    np.testing.assert_allclose(model.represent([WORD])[0], burau(1j))


@pytest.mark.parametrize(
    ("theory", "matrices", "status"),
    [
        ("<a | a^2>", "a=[[cos(t), sin(t)], [sin(t), -cos(t)]]", "exact"),
        ("<a, b | a^2 = b>", "a=[[sqrt(t)]], b=[[t]]", "exact"),
        ("<a, b | a^2 = b>", "a=[[exp(I*t/2)]], b=[[cos(t) + I*sin(t)]]", "exact"),
        ("<a | a^3>", "a=[[exp(2*pi*I/3), t], [0, 1]]", "exact"),
        ("<a | a^2>", "a=[[0, sqrt(2)*t], [sqrt(2)/(2*t), 0]]", "exact"),
        ("<a, b | a^2 = b>", "a=[[0.1*t]], b=[[t^2/100]]", "exact"),
        ("<a, b | a = b>", "a=[[sqrt(t^2)]], b=[[t]]", "regularized"),
        ("<a, b | a = b>", "a=[[t]], b=[[t + 1/10^14]]", "regularized"),
        ("<a, b | a = b>", "a=[[t]], b=[[t * sqrt(2 + 1/10^25) / sqrt(2)]]", "regularized"),
        ("<a | a^2>", "a=[[t]]", "regularized"),
    ],
)
def test_exact_means_for_all_values(theory, matrices, status):
    model = model_of(f"representation({matrices}, t=learned(real, start=1))", theory)
    assert model.ledger[model.theory.relations[0].law].status == status


def test_complex_traces_tell_an_element_from_its_inverse():
    real = model_of("representation()", "Cyclic(5)", "invariant conjugation")
    torch.testing.assert_close(*real([[1], [-1]]))
    assert "inverse" in real.ledger["conjugation"].reason
    turn = model_of("representation(a=[[exp(2*pi*I/5)]])", "Cyclic(5)", "invariant conjugation")
    assert torch.pdist(turn([[1] * k for k in range(5)])).min() > 0.5
    assert "inverse" not in turn.ledger["conjugation"].reason


def test_a_generator_may_be_called_dim():
    assert model_of("representation(dim=[[-1]])", "<dim | dim^2>")([[1]]).item() == -1


def test_local_is_the_kronecker_product():
    model = model_of(f"local(R={JONES}, q=2)", "Braid(3)", "exact all").double()
    crossing = np.array([[2, 0, 0, 0], [0, 0, 4, 0], [0, 4, -6, 0], [0, 0, 0, 2]])
    generators = [np.kron(crossing, np.eye(2)), np.kron(np.eye(2), crossing)]
    np.testing.assert_allclose(model.represent([WORD])[0], product_of(generators, WORD), atol=1e-9)


def test_local_judges_each_law_of_any_theory():
    statuses = {
        scalar: [
            model_of(f"local(R={JONES}, q={scalar})", "Sym(5)").ledger[law].status
            for law in ("far", "braid", "square")
        ]
        for scalar in ("1", "2", "learned(real)")
    }
    assert statuses == {
        "1": ["exact", "exact", "exact"],
        "2": ["exact", "exact", "checked"],
        "learned(real)": ["exact", "exact", "regularized"],
    }
    cups = "[[0, 0, 0, 0], [0, 1 - p, p, 0], [0, 1 - p, p, 0], [0, 0, 0, 0]]"
    monoid = model_of(f"local(R={cups}, p=learned(real))", "monoid <a, b | a a = a, a b = b a>")
    assert [entry.status for entry in monoid.ledger.values()][-2:] == ["exact", "regularized"]


@pytest.mark.parametrize(
    "crossing",
    [
        "learned(real)",
        "learned(complex, channels=2), dim=3",
        SWAP.replace("[1,", "[learned(real),").replace("0, 1]", "1/4, 1]"),
    ],
)
def test_a_learned_crossing_is_regularized(crossing):
    model = model_of(f"local(R={crossing})")
    assert (model.ledger["far"].status, model.ledger["braid"].status) == ("exact", "regularized")
    model.law_loss().backward()
    assert all(weights.grad.abs().sum() > 0 for weights in model.parameters())


def test_blocks_stand_side_by_side():
    algebra = f"blocks(representation({BURAU}, t=I), local(R={SWAP}), matrices(dim=2))"
    model = model_of(algebra, "Braid(3)")
    parts = [part.represent(model.algebra.prepare([WORD]))[0] for part in model.algebra.parts]
    torch.testing.assert_close(model.represent([WORD])[0], torch.block_diag(*parts))
    assert model([WORD]).shape == (1, 8 + 64 + 4)
    assert "in block 3" in model.ledger["braid"].reason
    assert model.law_loss() == model.algebra.parts[2].penalty({"braid": 1})
    report = ad.check(model, pairs=60)
    assert (report["inverse"].passed, report["braid"].passed) == (True, False)


def test_polish_pins_the_learned_blocks(tmp_path):
    algebra = f"blocks(representation({BURAU}, t=2), matrices(dim=4, channels=2))"
    model = model_of(algebra, "Braid(3)")
    assert ad.polish(model).applied
    model.save(tmp_path)
    loaded = ad.load_model(tmp_path)
    assert loaded.ledger["braid"].status == "exact"
    np.testing.assert_allclose(loaded.represent([WORD])[0, :2, :2], burau(2), atol=1e-5)


@pytest.mark.parametrize(
    ("algebra", "theory", "message"),
    [
        (f"representation({BURAU})", "Braid(3)", "t=learned"),
        (f"representation({BURAU}, t=2, u=learned(real))", "Braid(3)", "no entry .* `u`"),
        (f"representation({BURAU}, t=2*learned(real))", "Braid(3)", "one learned scalar"),
        (f"representation({BURAU}, t=learned)", "Braid(3)", "one learned scalar"),
        (f"representation({BURAU}, t=learned(real, start=0))", "Braid(3)", "no inverse"),
        (f"representation({BURAU}, t=learned(real, start=I))", "Braid(3)", "cannot start"),
        (f"representation({BURAU}, t=I)", "Sym(3)", "break the law `square`"),
        ("representation(x1=[[t^9999]], t=learned(real, start=1))", "Free(1)", "limit of degree"),
        ("representation(x1=[[t * x]], t=learned(real))", "Free(1)", "not a square matrix"),
        ("representation(a=[[t]], t=learned(real))", "Free(1)", "no argument `a`"),
        ("local(R=[[t*u]], t=learned(real, 2), u=learned(real, 3))", "Braid(3)", "channels"),
        ("local(R=[[1, 0], [0, 1]])", "Braid(3)", "not the square"),
        ("local(R=[[0]])", "Braid(3)", "no inverse"),
        (f"local(R={SWAP})", "Braid(13)", "the limit is 12"),
        ("local(R=learned(real), dim=3)", "Braid(8)", "the limit is 7"),
        ("local(R=learned(real), dim=9)", "Braid(2)", "limit of 8"),
        ("blocks()", "Braid(3)", "from 1 to"),
        ("blocks(matrices(dim=2), networks(4))", "Braid(3)", "not a plain algebra of words"),
    ],
)
def test_refusals(algebra, theory, message):
    with pytest.raises(ad.AlgebraError, match=message) as caught:
        model_of(algebra, theory, bind={"x": np.zeros(3)})
    assert caught.value.span
