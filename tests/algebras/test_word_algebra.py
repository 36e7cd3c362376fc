"""Models of words against plain products, and under everything that torch can do to a module."""

import copy
from functools import reduce

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call

import algebra_dsl as ad
from algebra_dsl.algebras.shared.word_algebra import block_diagonal
from tests.kernels.references import assert_agree, random_words

WORDS = random_words(6, 7, -2, 2)


def compiled(theory="Braid(3)", arguments="dim=4, channels=2, determinant=-1"):
    text = f"""
        monoid Bicyclic = <p, q | p q = 1>
        group Long = <a, b | a^1000, (a b^-1)^40 = b^3, [a, b]>
        model M of {theory} {{
          algebra matrices({arguments})
          readout linear(out=2)
        }}"""
    return ad.parse(text).compile(seed=0)


def plain_product(model, word):
    matrices = model.algebra.generator_matrices()
    factors = [matrices[k - 1] if k > 0 else matrices[-k - 1].inverse() for k in word if k]
    return reduce(torch.matmul, factors, torch.eye(model.algebra.dim, dtype=matrices.dtype))


def with_gradients(value, model):
    return value.detach(), *torch.autograd.grad(value.sum(), list(model.algebra.parameters()))


@pytest.mark.parametrize(
    ("theory", "arguments"),
    [
        ("Braid(3)", "dim=3"),
        ("Braid(3)", "dim=6, channels=3, determinant=-1"),
        ("Braid(3)", "dim=3, hidden=[5], activation=tanh, orthogonal=true"),
        ("Bicyclic", "dim=3"),
    ],
)
def test_represent_is_the_plain_product(theory, arguments):
    model = compiled(theory, arguments).double()
    words = WORDS.abs() if theory == "Bicyclic" else WORDS
    expected = torch.stack([plain_product(model, word) for word in words.tolist()])
    assert_agree(with_gradients(model.represent(words), model), with_gradients(expected, model))


@pytest.mark.parametrize("theory", ["Sym(5)", "Long", "Bicyclic"])
def test_the_law_loss_is_the_sum_over_relations(theory):
    model = compiled(theory, "dim=6, channels=2, orthogonal=true").double()
    expected = sum(
        (plain_product(model, relation.lhs) - plain_product(model, relation.rhs)).square().sum()
        for relation in model.theory.relations
    )
    assert_agree(with_gradients(model.law_loss(), model), with_gradients(expected, model), 1e-9)


def test_the_sides_of_a_law_are_those_of_its_equations():
    model = compiled("Sym(4)").double()
    for law in (law for law in model.theory.laws if not law.variables):
        pairs = zip(model.algebra.sides(law, {}), model.theory.word_pairs(law), strict=True)
        for sides, words in pairs:
            assert_agree(sides, [plain_product(model, word)[None] for word in words])


@pytest.mark.parametrize("term", ["1", "a b^-1 a", "[a, b] a^b", "(a b^-1)^-37 b^5"])
def test_evaluate_is_the_plain_product(term):
    model = compiled("Long", "dim=3, orthogonal=true").double()
    (word,) = model.algebra.prepare([term]).tolist()
    assert_agree(model.evaluate(term), [plain_product(model, word)])


def test_a_singular_matrix_has_no_inverse():
    with pytest.raises(ad.AlgebraError, match="singular"):
        compiled().evaluate("x^-1", x=torch.zeros(1, 4, 4))


def test_block_diagonal_of_unequal_blocks():
    runs = [torch.arange(24.0).view(2, 3, 2, 2), torch.arange(18.0).view(2, 1, 3, 3)]
    expected = [torch.block_diag(*first, *second) for first, second in zip(*runs, strict=True)]
    assert torch.equal(block_diagonal(runs), torch.stack(expected))


def test_a_copy_is_independent():
    model = compiled("Long", "dim=3, orthogonal=true")
    twin = copy.deepcopy(model)
    assert torch.equal(twin(WORDS) + twin.law_loss(), model(WORDS) + model.law_loss())
    twin.law_loss().backward()
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_other_dtypes(dtype):
    expected, model = compiled().represent(WORDS), compiled().to(dtype)
    assert_agree([model.represent(WORDS).float()], [expected], 0.05)
    outputs = model(WORDS), model.prefixes(WORDS), model.law_loss(), model.evaluate("x^-1", x="s1")
    assert {output.dtype for output in outputs} == {dtype}
    sum(output.sum() for output in outputs).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_another_device():
    model = compiled("Long").to("meta")
    assert model(WORDS).is_meta
    assert model.law_loss().is_meta


def test_autocast_leaves_the_matrices_alone():
    model = compiled()
    with torch.autocast("cpu"):
        inside = model.represent(WORDS), model.law_loss()
    assert all(map(torch.equal, inside, (model.represent(WORDS), model.law_loss())))


def test_inference_mode_does_not_spoil_later_training():
    model = compiled(arguments="dim=5")
    with torch.inference_mode():
        expected = model(WORDS)
    assert torch.equal(with_gradients(model(WORDS), model)[0], expected)


def test_second_derivatives_and_per_word_gradients():
    model = compiled().double()
    codes = model.algebra.block.codes.detach().requires_grad_()

    def output(codes, words=WORDS):
        return functional_call(model, {"algebra.block.codes": codes}, (words,)).square().sum()

    assert gradcheck(output, codes)
    assert gradgradcheck(output, codes)
    per_word = torch.vmap(torch.func.grad(output), (None, 0))(codes, WORDS[:, None])
    assert_agree([per_word.sum(0)], torch.autograd.grad(output(codes), codes))


def test_torch_compile_takes_the_model_as_one_graph():
    model = compiled()
    traced = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_agree(with_gradients(traced(WORDS), model), with_gradients(model(WORDS), model))
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        traced(torch.full_like(WORDS, 3))


def test_torch_compile_with_words_as_text():
    model, words = compiled(), ["s1 s2^-1", "s2"]
    assert_agree([torch.compile(model, backend="eager")(words)], [model(words)])
