import pytest
import torch

import algebra_dsl as ad
from tests.algebras.r_matrices import model_of

BURAU = "representation(s1=[[-t, 1], [0, 1]], s2=[[1, 0], [t, -t]], t=%s)"
THERE, BACK, WORD = [1, -2], [2, -1], [1, 1, 2]
BACK_IN_DISGUISE = [1, 2, 1, -2, -1, -1]


@pytest.mark.parametrize("scalar", ["-1.7", "learned(real, start=-1.7)", "1.7*I"])
def test_a_long_word_that_cancels_gives_what_the_short_one_does(scalar):
    model = model_of(BURAU % scalar, "Braid(3)")
    words = [THERE * 500 + BACK * 500 + WORD, THERE * 7 + BACK_IN_DISGUISE * 7 + WORD, WORD]
    for outputs in (model(words), model.represent(words)):
        torch.testing.assert_close(outputs, outputs[2:].expand_as(outputs), rtol=1e-4, atol=1e-4)
    for weights in model.parameters():
        long, short = (torch.autograd.grad(model([words[at]]).sum(), weights) for at in (0, 2))
        torch.testing.assert_close(long, short)


def test_a_long_conjugate_has_the_same_traces():
    model = model_of(BURAU % "-1.7", "Braid(3)", "invariant conjugation readout linear(out=2)")
    outputs = model([THERE * 40 + WORD + BACK * 40, THERE * 3 + WORD + BACK_IN_DISGUISE * 3, WORD])
    torch.testing.assert_close(outputs, outputs[2:].expand_as(outputs), rtol=1e-4, atol=1e-4)


def test_a_trace_of_zero_between_large_eigenvalues_is_not_refused():
    model = model_of("representation(x1=[[9, 0], [0, -9]])", "Free(1)", "invariant conjugation")
    assert model([[1] * 11])[0, ::2].tolist() == [0] * 4


def test_what_float64_cannot_hold_is_refused():
    model, words = model_of(BURAU % "-1.7", "Braid(3)"), [THERE * 40 + BACK_IN_DISGUISE * 40, WORD]
    assert model.represent(words).isnan().all((1, 2)).tolist() == [True, False]
    with pytest.raises(ad.AlgebraError, match="rounding swallows the matrix of a word of 320"):
        model(words)
