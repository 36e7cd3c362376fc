import math

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import actions
from tests.testing.symmetric_models import SQUARE, noise

IMAGES = noise(4, 2, 5, 5)
QUARTER = [[0, -1], [1, 0]]


def turn(images):
    return images.rot90(1, (-2, -1))


def total(x):
    return x.flatten(1).sum(1)


def test_a_matrix_that_breaks_a_relation_is_refused_at_once():
    with pytest.raises(ad.AlgebraError, match=r"breaks `a\^3 = 1`"):
        ad.action("Cyclic(3)", a=QUARTER)
    with pytest.raises(ad.AlgebraError, match="breaks the bracket"):
        ad.action("SO3", J1=torch.eye(3), J2=torch.eye(3), J3=torch.eye(3))


@pytest.mark.parametrize(
    "use", [lambda a: ad.check(total, a, inputs=IMAGES), lambda a: ad.law_loss(total, a, IMAGES)]
)
def test_a_function_that_breaks_a_relation_is_refused_on_its_first_data(use):
    with pytest.raises(ad.AlgebraError, match=r"breaks `a\^3 = 1`"):
        use(ad.action("Cyclic(3)", a=turn))


def test_left_and_right_actions_are_accepted_but_not_mixed():
    def action(factor):
        places = torch.arange(7)
        group = "<a, b | a^7, b^3, b^-1 a b = a^2>"
        return ad.action(group, a=lambda x: x.roll(1, 1), b=lambda x: x[:, places * factor % 7])

    for one_side in (action(2), action(4)):
        assert ad.check(torch.tanh, one_side, inputs=noise(4, 7), outputs=one_side)
    with pytest.raises(ad.AlgebraError, match="one direction"):
        ad.check(torch.tanh, action(2), inputs=noise(4, 7), outputs=action(4))


def test_a_lie_generator_may_be_a_function():
    def phase(x, t):
        return x * complex(math.cos(t), math.sin(t))

    action, x = ad.action("SO2", J=phase), torch.complex(noise(4, 3), noise(4, 3, seed=1))
    assert ad.check(lambda z: z * z.abs(), action, inputs=x, outputs=action)
    assert not ad.check(lambda z: z * z, action, inputs=x, outputs=action)
    with pytest.raises(ad.AlgebraError, match=r"exp\(s J\) exp\(t J\)"):
        ad.check(torch.abs, ad.action("SO2", J=lambda x, t: x * (1 + t)), inputs=x)


def test_turns_move_images_as_vector_moves_their_centre_of_mass():
    def centre(images):
        steps = torch.arange(5.0) - 2
        return torch.stack([total(images * steps), total(images * -steps[:, None])], 1)

    arrows = ad.action("Dihedral(4)", "vector")
    assert ad.check(centre, actions.turns(flips=True), inputs=IMAGES, outputs=arrows)


def test_a_space_moves_as_the_kronecker_product():
    vectors, tensors = ad.action("O(3)", "vector"), ad.action("O(3)", "vector*vector")
    g, (a, b) = vectors.draw(torch.Generator().manual_seed(0)), noise(2, 1, 3)
    assert torch.allclose(
        tensors(g, torch.kron(a, b)), torch.kron(vectors(g, a), vectors(g, b)), atol=1e-5
    )


def test_small_rotations_keep_the_digits_of_float64():
    action = actions.rotations(3)
    step = action.draw()[0]
    for angle in torch.logspace(-3, 0, 20).tolist():
        element = type(action.draw())([step._replace(amount=angle)])
        matrix = action(element, torch.eye(3, dtype=torch.float64))
        assert (matrix @ matrix.T - torch.eye(3)).abs().max() < 1e-14


@pytest.mark.parametrize("shuffle", [actions.permutations(1), ad.action("Sym(1024)", axis=1)])
def test_a_thousand_points_need_no_relations(shuffle):
    points = noise(2, 1024, 3)
    assert ad.check(lambda x: x - x.amax(1, True), shuffle, inputs=points, outputs=shuffle)
    assert not ad.check(lambda x: x[:, :-1].sum(1), shuffle, inputs=points)


def test_the_law_loss_is_the_mean_square_and_trains():
    mirror, weights = actions.flips(), torch.tensor([1.0, 3.0], requires_grad=True)
    x = torch.tensor([[1.0, 0.0], [0.0, 2.0]])
    loss = ad.law_loss(lambda x: x @ weights, mirror, x)
    loss.backward()
    assert (loss.item(), weights.grad.tolist()) == (10, [-10, 10])
    assert ad.law_loss(torch.relu, SQUARE, IMAGES, outputs=SQUARE) == 0


def test_a_generator_that_moves_nothing_is_warned_of():
    lazy = ad.action("Dihedral(4)", r=lambda x: x, f=lambda x: x.flip(-1))
    assert "`r` moves none" in ad.check(total, lazy, inputs=IMAGES).warnings[0]
    with pytest.warns(ad.AlgebraWarning, match="`r` moves none"):
        ad.law_loss(total, lazy, IMAGES)
    assert not ad.check(total, SQUARE, inputs=torch.ones(4, 3, 3))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ad.action("Dihedral(4)", r=turn), "lacks `f`"),
        (lambda: ad.action("Cyclic(4)", b=turn), "no generator `b`"),
        (lambda: ad.action("Cyclic(4)", a=[[1, 2, 3]]), "square matrix"),
        (lambda: ad.action("Lattice"), "cannot act"),
        (lambda: actions.flips(0), "the batch"),
        (lambda: actions.permutations(1) * actions.permutations(2), "named"),
    ],
)
def test_bad_actions_are_named(make, cause):
    with pytest.raises(ad.AlgebraError, match=cause):
        make()
