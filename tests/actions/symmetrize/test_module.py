import copy
import io

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from tests.actions.symmetrize.arbitrary import Arbitrary, assert_made_exact, largest_error, noise

SQUARE = actions.turns(flips=True)
IMAGES = noise(5, 2, 4, 4)
BY_HAND = ad.action("Dihedral(4)", r=lambda x: x.rot90(1, (-2, -1)), f=lambda x: x.flip(-1))


def test_averaging_is_the_plain_mean_in_one_call():
    plain = Arbitrary((3,))
    result = ad.symmetrize(plain, BY_HAND)(IMAGES)
    assert plain.batches == [8 * 5]
    versions = [x.rot90(k, (2, 3)) for x in (IMAGES, IMAGES.flip(3)) for k in range(4)]
    assert torch.allclose(result, torch.stack([plain(x) for x in versions]).mean(0))


def test_each_part_follows_its_own_action():
    outputs = (None, SQUARE, ad.action("Dihedral(4)", "vector + det"))
    inputs = IMAGES, noise(5, 3)
    assert_made_exact((SQUARE, None), inputs, [(2,), (3, 3), (3,)], outputs)


@pytest.mark.parametrize("side", ["left", "right"])
def test_left_and_right_actions_are_both_averaged(side):
    step, double = torch.arange(1, 8) % 7, torch.arange(7) * (2 if side == "left" else 4) % 7
    group = "<a, b | a^7, b^3, b^-1 a b = a^2>"
    action = ad.action(group, a=lambda x: x[:, step], b=lambda x: x[:, double])
    assert assert_made_exact(action, noise(4, 7), [(7,)], action) == [4 * 21]


def test_a_module_that_is_equivariant_already_is_unchanged():
    points = noise(3, 6, 3)
    for action in (actions.rigid_motions(3), actions.permutations(1), actions.shifts(1)):
        net = ad.symmetrize(lambda x: 2 * x - x.mean(1, keepdim=True), action, outputs=action)
        assert torch.allclose(net(points), net.module(points))


def test_images_need_not_be_square():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = ad.symmetrize(nn.Conv2d(2, 3, 2).double(), SQUARE, outputs=SQUARE)
    assert largest_error(net, SQUARE, noise(3, 2, 4, 7), SQUARE) < 1e-12


def test_it_trains_saves_and_changes_dtype():
    net = ad.symmetrize(Arbitrary((1,)), SQUARE)
    targets = torch.ones(5, 1, dtype=torch.float64)
    before = (net(IMAGES) - targets).square().mean()
    ad.fit(net, IMAGES, targets, epochs=20, rate=0.1, validation=0, progress=False)
    assert (net(IMAGES) - targets).square().mean() < before / 2
    fresh = ad.symmetrize(Arbitrary((1,)), SQUARE)
    fresh.load_state_dict(net.state_dict())
    torch.save(net, file := io.BytesIO())
    file.seek(0)
    for twin in (fresh, copy.deepcopy(net), torch.load(file, weights_only=False)):
        assert torch.equal(twin(IMAGES), net(IMAGES))
    assert net.bfloat16()(IMAGES.bfloat16()).dtype == torch.bfloat16
    assert net.to("meta")(IMAGES.to("meta")).is_meta


def test_keywords_move_alone_and_stay_beside_arguments():
    def function(x, scale):
        return x[:, 0, 0, 0] * scale

    scale, net = noise(5), ad.symmetrize(function, SQUARE)
    named = ad.symmetrize(function, {"x": SQUARE, "scale": None})
    assert torch.allclose(net(IMAGES, scale=scale), net(IMAGES, 1.0) * scale)
    assert torch.allclose(named(scale=scale, x=IMAGES.flip(2)), net(IMAGES, scale=scale))


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: ad.action("FreeAbelian(1)", x1=lambda x: x + 1), "infinite"),
        (lambda: ad.action("monoid <a | a^2 = a>", a=torch.relu), "monoid"),
        (lambda: ad.action("Lorentz"), "only the rotations"),
        (lambda: ad.action("SO(3)", "vector*vector"), "plain vector"),
        (lambda: ad.action("Cyclic(8)", a=torch.neg, tolerance=0.1), "not exact"),
        (lambda: actions.shifts(2) * actions.permutations(1), "canonical form"),
    ],
)
def test_what_no_data_could_mend_is_refused_at_once(action, cause):
    action = action()
    with pytest.raises(ad.AlgebraError, match=cause):
        ad.symmetrize(nn.Identity(), action)


MIRROR = actions.flips()
DIAGONAL = ad.action("<t | t^2>", t=lambda x: x.mT)


@pytest.mark.parametrize(
    ("function", "action", "outputs", "cause"),
    [
        (torch.exp, MIRROR, ad.action("Cyclic(2)", a=torch.reciprocal), "must be linear"),
        (torch.exp, MIRROR * DIAGONAL, None, "must commute"),
        (torch.exp, ad.action("Cyclic(3)", a=lambda x: x.rot90(1, (2, 3))), None, r"a\^3"),
        (torch.exp, ad.action("Cyclic(2)", a=lambda x: x.flip(0)), None, "batch axis"),
        (lambda x: x.argmax(1), MIRROR, None, "logits"),
        (torch.sum, MIRROR, None, r"\[batch, \.\.\.\]"),
        (nn.Linear(3, 3), MIRROR, None, "failed on moved copies"),
        (lambda x: x[..., :3], actions.shifts(), actions.shifts(), "come round"),
        (torch.exp, actions.shifts(stride=3), None, "does not divide"),
        (lambda x: x[:, :1], actions.permutations(), actions.permutations(), "lengths 2 and 1"),
        (torch.exp, actions.rigid_motions(3), None, "cannot act on the last axis"),
    ],
)
def test_the_rest_is_refused_at_every_call(function, action, outputs, cause):
    net = ad.symmetrize(function, action, outputs=outputs)
    for _ in range(2):
        with pytest.raises(ad.AlgebraError, match=cause):
            net(IMAGES)


def test_a_first_call_on_zeros_does_not_verify_an_action():
    net = ad.symmetrize(torch.exp, ad.action("Cyclic(3)", a=lambda x: x.rot90(1, (2, 3))))
    with pytest.raises(ad.AlgebraError):
        net(IMAGES * 0), net(IMAGES)
