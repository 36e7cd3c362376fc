import copy
import io
from collections import OrderedDict
from dataclasses import dataclass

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
    assert plain.batches[0] == 8 * 5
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


def test_an_action_is_verified_for_every_shape():
    net = ad.symmetrize(lambda x: x[:, :1] * 1, ad.action("Cyclic(4)", a=lambda x: x.roll(1, -1)))
    net(noise(3, 4))
    with pytest.raises(ad.AlgebraError, match=r"a\^4"):
        net(noise(3, 6))


SHUFFLE, TURN = actions.permutations(1), actions.rotations(3)
ITEMS, MASK = torch.tensor([[[3.0], [2], [0], [0]]]), torch.tensor([[1.0, 1, 0, 0]])


def pool(x, mask):
    return (x * mask[..., None]).sum(1)


@pytest.mark.parametrize("action", [{"x": SHUFFLE, "mask": SHUFFLE}, (SHUFFLE, SHUFFLE)])
def test_a_keyword_that_the_action_names_moves_with_its_items(action):
    assert ad.symmetrize(pool, action)(ITEMS, mask=MASK).item() == 5


@pytest.mark.parametrize(
    ("action", "inputs", "keyword"),
    [
        (SHUFFLE, ITEMS, MASK),
        (SHUFFLE, ITEMS, MASK.bool()[:, None, None]),
        (SHUFFLE, ITEMS, torch.tensor([2])),
        (SQUARE, IMAGES, IMAGES[:, 0]),
        (TURN, noise(2, 5, 3), noise(2, 5, 3)),
    ],
)
def test_a_keyword_that_may_belong_to_what_moves_is_refused(action, inputs, keyword):
    with pytest.raises(ad.AlgebraError, match="whether the keyword `extra` moves"):
        ad.symmetrize(lambda x, extra: x.flatten(1), action)(inputs, extra=keyword)


def test_a_mask_stays_with_points_that_only_turn():
    points, mask = noise(1, 4, 3), MASK.double()
    assert torch.allclose(
        ad.symmetrize(pool, TURN, outputs=TURN)(points, mask=mask), pool(points, mask)
    )


EDGES = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])


def pull(points):
    return torch.zeros_like(points).index_add(0, EDGES[0], points[EDGES[1]] - points[EDGES[0]])


@pytest.mark.parametrize(
    ("function", "action"),
    [
        (pull, TURN),
        (lambda p: p + 1e-3 * pull(p), actions.rigid_motions(3)),
        (lambda p: p - p.mean(0), ad.action("Sym(3)")),
        (lambda p: p * torch.arange(len(p))[:, None], ad.action("Sym(3)")),
    ],
)
def test_the_nodes_of_a_graph_are_not_taken_for_examples(function, action):
    points, outputs = noise(3, 3).float(), TURN if len(action.movers) > 1 else action
    with pytest.raises(ad.AlgebraError, match="one by one"):
        ad.symmetrize(function, action, outputs=outputs)(points)
    as_hinted = ad.symmetrize(
        lambda x: torch.stack([pull(each) for each in x]), action, outputs=outputs
    )
    assert torch.allclose(as_hinted(points[None])[0], pull(points), atol=1e-5)


def test_rows_that_begin_to_mix_in_training_are_noticed():
    gain, points = torch.zeros(()), noise(3, 3)
    net = ad.symmetrize(
        lambda p: p + gain * pull(p), ad.action("Sym(3)"), outputs=ad.action("Sym(3)")
    )
    net(points)
    gain += 0.1
    with pytest.raises(ad.AlgebraError, match="one by one"):
        [net(points) for _ in range(64)]


def test_batch_statistics_and_noise_are_no_mixing():
    layers = nn.Sequential(nn.BatchNorm2d(2), nn.Dropout()).double()
    ad.symmetrize(layers, SQUARE)(IMAGES)
    assert layers.training
    assert layers[0].num_batches_tracked == 1
    ad.symmetrize(lambda x: layers(x) + torch.randn_like(x), SQUARE)(IMAGES)


def test_whole_numbers_that_keep_the_law_are_unchanged():
    net = ad.symmetrize(lambda x: (x > 0).flatten(1).sum(1), SQUARE)
    assert torch.equal(net(IMAGES), net.module(IMAGES))


def test_a_module_may_take_forces_from_its_energy():
    def forces(points):
        energy = points.requires_grad_().square().sum((1, 2)).sin().sum()
        return torch.autograd.grad(energy, points)[0]

    points = noise(3, 4, 3)
    assert torch.allclose(ad.symmetrize(forces, TURN, outputs=TURN)(points), forces(points))


@dataclass
class Output(OrderedDict):
    """Like the `ModelOutput` of transformers, which holds its fields as items too."""

    logits: torch.Tensor = None
    hidden: tuple = None

    def __post_init__(self):
        self.update({name: value for name, value in vars(self).items() if value is not None})


@pytest.mark.parametrize("action", [SHUFFLE, TURN, actions.flips(1)])
def test_the_type_of_the_output_is_kept(action):
    points = noise(2, 2, 3).repeat(1, 2, 1).requires_grad_()
    result = ad.symmetrize(lambda x: Output(2 * x), action, outputs=action)(points)
    assert isinstance(result, Output)
    assert result.hidden is None
    assert result["logits"] is result.logits
    assert torch.allclose(result.logits, 2 * points)


def test_a_distribution_is_averaged_by_its_parameters():
    x = torch.tensor([[[0.0, 2.0], [4.0, 0.0]]])
    choice = ad.symmetrize(
        lambda x: torch.distributions.Categorical(logits=x[:, 0]), ad.actions.flips(1)
    )
    torch.testing.assert_close(choice(x).probs, x.mean(1).softmax(1))
