import math

import pytest
import torch

import algebra_dsl as ad

IMAGES = torch.randn(8, 1, 8, 8, generator=torch.Generator().manual_seed(0))
TURNS = ad.actions.turns()


def energy(images):
    return images.square().mean((1, 2, 3))


def beside(large, small):
    return torch.stack([1e9 * large, small], 1)


def warnings_of(report):
    assert report.passed
    return [note for note in report.notes if "too small to be judged" in note]


def test_a_dwarfed_fault_under_an_action_is_named_and_fails_as_its_own_part():
    report = ad.check(lambda x: {"y": beside(energy(x), x[:, 0, 0, 0])}, TURNS, inputs=IMAGES)
    (warning,) = warnings_of(report)
    assert "entry [1] of each output at ['y']" in warning
    assert "entry [1]" in str(report)
    assert not ad.check(lambda x: (1e9 * energy(x), x[:, 0, 0, 0]), TURNS, inputs=IMAGES)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_a_small_entry_that_keeps_the_law_gets_no_warning(dtype):
    def function(images):
        return beside(energy(images), images.abs().mean((1, 2, 3)))

    assert not warnings_of(ad.check(function, TURNS, inputs=IMAGES.to(dtype)))


@pytest.mark.parametrize(("counted", "warns"), [(torch.sign, False), (torch.clone, True)])
def test_words(counted, warns):
    def function(words):
        return beside((0.1 * words.sign().sum(1)).cos(), 0.3 * counted(words).sum(1))

    assert bool(warnings_of(ad.check(function, "Braid(3)", pairs=200))) == warns


@pytest.mark.parametrize(("weight", "warns"), [(1.0, False), (0.5, True)])
def test_operations(weight, warns):
    theory = ad.theory("theory T { op add(x, y)  law commutes(x, y): add(x, y) = add(y, x) }")
    meaning = ad.interpret(theory, add=lambda x, y: x + torch.tensor([1.0, weight]) * y)
    latents = beside(energy(IMAGES), IMAGES[:, 0, 0, 0])
    assert bool(warnings_of(ad.check(meaning, latents=latents))) == warns


def test_a_rounded_sine_where_zero_is_meant_still_passes():
    def function(words):
        half_turn = torch.tensor(math.pi)
        cos, sin = half_turn.cos(), half_turn.sin()
        matrix = torch.tensor([[cos, -sin], [sin, cos]])
        return torch.stack([matrix.matrix_power(int(n)) for n in words.sum(1)])

    assert ad.check(function, "Cyclic(2)", pairs=100, max_length=4)


def test_an_empty_output_is_refused_by_its_shape():
    with pytest.raises(ad.AlgebraError, match=r"returned the shape \[8, 0\]"):
        ad.check(lambda x: x[:, 0, 0, :0], TURNS, inputs=IMAGES)
