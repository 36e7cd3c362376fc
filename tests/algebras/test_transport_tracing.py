"""Transported models under `torch.compile(fullgraph=True)` and `vmap`."""

import pytest
import torch

from algebra_dsl.nn.whitening import Spectrum
from tests.algebras.test_transport import MIN_MAX, build
from tests.nn.test_flows import disturb, vectors

ADDITION = "transport(vectors(6, product=x + y, inverse=-x, identity=0), flow=scale)"
WORDS = torch.tensor([[1, -2, 0], [2, 2, 1]])


def traced(function):
    return torch.compile(function, fullgraph=True, backend="eager")


def test_a_term_is_traced_whole():
    model, (a, b) = build("Lattice", f"transport({MIN_MAX})"), vectors(8, 6).chunk(2)

    def value(term, a, b):
        return model.evaluate(term, a=a, b=b)

    model.algebra.flow.adapt(Spectrum(3 + vectors(30, 6)), 4, seed=0)
    disturb(model, 0.2)
    for term in ("a & b", "a | b"):
        torch.testing.assert_close(traced(value)(term, a, b), value(term, a, b))


def test_an_action_is_traced_whole():
    model = disturb(
        build("Dihedral(4)", "transport(representation(dim=2), dim=6, flow=linear)"), 0.2
    )
    latents = vectors(2, 6)
    torch.testing.assert_close(traced(model.act)(WORDS, latents), model.act(WORDS, latents))


@pytest.mark.parametrize("algebra", [ADDITION, "networks(6, hidden=8)"])
def test_words_pass_through_vmap(algebra):
    model = disturb(build("Dihedral(4)", algebra), 0.1)
    torch.testing.assert_close(torch.vmap(model)(WORDS[:, None])[:, 0], model(WORDS))


def test_words_are_traced_whole():
    model = disturb(build("Dihedral(4)", ADDITION), 0.1)
    torch.testing.assert_close(traced(model)(WORDS), model(WORDS))
