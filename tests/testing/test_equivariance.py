import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.testing import assert_equivariant, check_equivariance
from tests.testing import zoo

IMAGES = zoo.noise(8, 4, 4).float()
SQUARE = "<r, f | r^4, f^2, (r f)^2>"
MOVES = {"r": lambda x: x.rot90(1, (1, 2)), "f": lambda x: x.flip(1)}


def blur(images):
    return sum(images.roll(shift, axis) for shift in (1, -1) for axis in (1, 2)).tanh()


def test_an_equivariant_map_and_an_invariant_one_pass():
    report = assert_equivariant(blur, SQUARE, IMAGES, on_inputs=MOVES, on_outputs=MOVES)
    assert [point.length for point in report["equivariance"].growth] == [1, 2, 4, 8]
    assert_equivariant(lambda x: x.sum((1, 2)), SQUARE, IMAGES, on_inputs=MOVES)


def test_a_failure_names_the_generator_and_shrinks_the_input():
    def swirl(images):  # It turns with its input, but has a handedness.
        return sum(
            images.rot90(k, (1, 2)).roll((1, 2), (1, 2)).roll(1, 2).rot90(-k, (1, 2)) ** 2
            * images.rot90(k, (1, 2)).roll(1, 1).rot90(-k, (1, 2))
            for k in range(4)
        )

    report = check_equivariance(swirl, SQUARE, IMAGES, on_inputs=MOVES, on_outputs=MOVES)
    example = report["equivariance"].counterexample
    assert example.reason.endswith("g = f")
    assert example.assignment["x"].count_nonzero() == 2
    assert report.counterexample is None


def test_matrices_act_on_the_last_axis():
    turn, points = [[[0, -1], [1, 0]]], zoo.noise(16, 2)
    options = {"on_inputs": turn, "on_outputs": turn}
    assert check_equivariance(lambda x: x * x.norm(dim=1)[:, None], "Cyclic(4)", points, **options)
    with pytest.raises(AssertionError, match=r"f\(g.x\)"):
        assert_equivariant(torch.relu, "Cyclic(4)", points, **options)


def test_words_are_the_default_inputs():
    assert check_equivariance(zoo.sl2, zoo.B3, on_outputs=lambda k, m: zoo.SL2_TABLE[k] @ m)
    assert not check_equivariance(zoo.sl2, zoo.B3, on_outputs=lambda k, m: m @ zoo.SL2_TABLE[k])


def test_infinite_outputs_fail_and_constant_ones_warn():
    assert not check_equivariance(
        lambda x: x.abs().sum((1, 2)) / 0, SQUARE, IMAGES, on_inputs=MOVES
    )
    report = check_equivariance(torch.zeros_like, SQUARE, IMAGES, on_inputs=MOVES)
    assert report.passed
    assert "constant" in report.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "need an action"),
        ({"on_inputs": {"r": abs}}, "one entry for each generator: r and f"),
        ({"on_inputs": [torch.eye(3)] * 2}, "cannot act on the last axis"),
        ({"on_inputs": MOVES, "on_outputs": lambda _, y: y[:, 0]}, "has the shape"),
    ],
)
def test_bad_actions_are_named(options, message):
    with pytest.raises(ad.AlgebraError, match=message):
        check_equivariance(blur, SQUARE, IMAGES, **options)
