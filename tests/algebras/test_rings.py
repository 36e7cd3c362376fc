from functools import reduce

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.representations.evaluation import block_sum, residual
from algebra_dsl.representations.rings.find import RingFacts
from algebra_dsl.representations.rings.irreducible import Irreducible
from algebra_dsl.representations.rings.spans import generated_span, is_irreducible

SL2 = "ring <h, e, f | [h, e] = 2 e, [h, f] = -2 f, [e, f] = h>"
WEYL = "ring <d, x | d x = x d + 1>"


def compiled(theory, algebra, more=""):
    return ad.parse(f"model M of {theory} {{ algebra {algebra} {more} }}").compile()


def statuses(model):
    return {entry.status for entry in model.ledger.values()}


def found(theory, dim=None):
    return ad.find_representation(ad.theory(theory), dim)


@pytest.mark.parametrize(
    ("theory", "size"),
    [
        ("Clifford(1, 3)", 8),
        ("Clifford(3, 1)", 4),
        ("Clifford(3, 0)", 4),
        ("TemperleyLieb(5, 10)", 10),
        ("TemperleyLieb(4, 1)", 14),
        ("Hecke(4, -2)", 10),
        ("ring <x | x^3>", 3),
    ],
)
def test_faithful_matrices(theory, size):
    result, basis = found(theory), ad.Engine(ad.theory(theory)).basis()
    words = [reduce(np.matmul, result.matrices[[k - 1 for k in w]], np.eye(size)) for w in basis]
    assert np.linalg.matrix_rank(np.reshape(words, (len(basis), -1))) == len(basis)
    assert (result.faithful, result.residual < 1e-12) == (True, True)


@pytest.mark.parametrize(
    ("theory", "size"), [("TemperleyLieb(5, sqrt(2))", 4), ("Hecke(5, -1)", 5), (SL2, 3)]
)
def test_irreducible_matrices(theory, size):
    result = found(theory, size)
    commutators = [np.kron(x, np.eye(size)) - np.kron(np.eye(size), x.T) for x in result.matrices]
    assert np.linalg.matrix_rank(np.concatenate(commutators), 1e-6) == size * size - 1
    assert (len(generated_span(result.matrices)), result.faithful) == (size * size, False)


def test_two_copies_are_not_irreducible():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    twice = turn @ block_sum([found("Clifford(2, 0)").matrices] * 2) @ turn.T
    assert not is_irreducible(generated_span(twice))
    assert is_irreducible(generated_span(found("Clifford(0, 2)").matrices))


@pytest.mark.parametrize("scale", [1e3, 1e7, 1e10])
def test_large_terms_do_not_hide_a_small_one(scale):
    assert residual(ad.theory(WEYL), scale * np.array([[[1, 1], [1, 2.0]]] * 2)) > 0.1
    assert residual(ad.theory("ring <a, b | a b = -b a>"), np.ones((2, 1, 1)) / scale) == 2


@pytest.mark.parametrize(
    ("theory", "algebra", "message"),
    [
        (WEYL, "matrices(dim=8)", "traces"),
        (WEYL, "representation(dim=8)", "traces"),
        ("ring <a | a = 1, a = 2>", "matrices(dim=2)", "1 = 0"),
        ("Clifford(1, 3)", "matrices(dim=4)", "complex=true"),
        ("TemperleyLieb(5, 2)", "representation(dim=3)", "size 1, 4 or 5"),
        (SL2, "representation()", "dimension is infinite"),
        ("Clifford(0, 1)", "representation(e1=[[0, 1], [1, 0]])", "break the law `negative`"),
        ("Clifford(0, 2)", "rotations(dim=4)", "has sums|have sums"),
    ],
)
def test_what_cannot_be_is_refused(theory, algebra, message):
    with pytest.raises(ad.AlgebraError, match=message) as caught:
        compiled(theory, algebra)
    assert caught.value.span is not None


def test_gamma_matrices():
    model = compiled("Clifford(1, 3)", "representation(dim=4, complex=true)", "exact all")
    torch.testing.assert_close(model.evaluate("(e1 + 2 e2)^2")[0], -3 * torch.eye(4) + 0j)
    assert ad.check(model, pairs=50).passed


def test_learned_scalars():
    given = "representation(e1=[[2, t], [0, 0]], e2=[[0, 0], [%s, 2]], t=learned(real))"
    assert statuses(compiled("TemperleyLieb(3, 2)", given % "1/t")) == {"exact"}
    model = compiled("TemperleyLieb(3, 2)", given % "4")
    assert model.ledger["zigzag"].status == "regularized"
    assert ad.polish(model).applied
    assert float(model.algebra.scalars["t"]) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("theory", "dim", "span"),
    [("Hecke(4, 2)", 3, 9), ("ring <a, b | a b = -b a>", 2, 4), ("TemperleyLieb(4, 3)", 6, 14)],
)
def test_learned_from_the_laws_alone(theory, dim, span):
    model = compiled(theory, f"matrices(dim={dim})")
    assert (ad.check(model, pairs=50).passed, model.law_loss() > 0.01) == (False, True)
    ad.fit(model, progress=False)
    assert (statuses(model), ad.check(model, pairs=50).passed) == ({"exact"}, True)
    assert len(generated_span(model.double().algebra.generator_matrices().numpy())) == span


def test_scalars_are_a_collapse():
    model = compiled("Hecke(3, 2)", "representation(T1=2*eye(2), T2=2*eye(2))")
    assert "multiple of the identity" in str(ad.check(model, pairs=50).separation.summary)


def test_learned_from_data():
    truth = compiled("Clifford(0, 2)", "representation()")
    words = torch.randint(3, (400, 30), generator=torch.Generator().manual_seed(0))
    model = compiled("Clifford(0, 2)", "matrices(dim=4)", "readout linear(out=4) task regression")
    ad.fit(model, words[:, :5], truth.represent(words[:, :5])[:, 0], progress=False)
    assert statuses(model) == {"exact"}
    torch.testing.assert_close(model(words), truth.represent(words)[:, 0], atol=1e-3, rtol=0)


def test_a_size_is_not_called_impossible_because_many_sums_miss_it():
    facts = RingFacts(ad.theory("Clifford(1, 0)"), 0, ad.Budget())
    facts.pieces = [Irreducible(np.zeros((1, size, size)), "real") for size in [6] * 30 + [5]]
    facts.engine.dimension = lambda: 30 * 36 + 25
    facts.require_some(45)
    with pytest.raises(ad.NoRepresentation, match="size 19"):
        facts.require_some(19)
