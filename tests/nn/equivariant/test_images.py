import io

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.nn import EquivariantLinear, GroupBatchNorm2d, GroupConv2d, GroupPool2d, OrbitPool

D4 = "Dihedral(4)"
MIXED = "scalar + vector + det + regular"


def shaken(module):
    with torch.no_grad():
        for weights in module.parameters():
            weights.normal_(generator=torch.Generator().manual_seed(weights.numel()))
    return module.double()


def images(channels, rows=7, columns=7):
    rng = torch.Generator().manual_seed(0)
    return torch.randn(3, channels, rows, columns, generator=rng, dtype=torch.float64)


def gap(module, x, inputs, outputs, flips=True):
    before, after = (ad.actions.turns(flips=flips, channels=each) for each in (inputs, outputs))
    elements = map(before.element, ("r", "f", "r f") if flips else ("a",))
    return max((module(before(g, x)) - after(g, module(x))).abs().max() for g in elements)


@pytest.mark.parametrize(
    ("inputs", "outputs", "settings"),
    [
        ("scalar", "2*regular", {"kernel_size": 3, "padding": 1}),
        (
            "regular",
            "regular + scalar",
            {"kernel_size": 2, "padding_mode": "reflect", "padding": 1},
        ),
        ("vector", MIXED, {"kernel_size": 3, "stride": 2}),
        (MIXED, "vector", {"kernel_size": 5, "padding": "same", "padding_mode": "circular"}),
        ("vector*vector", "det", {"kernel_size": 2, "dilation": 3}),
    ],
)
@pytest.mark.parametrize("flips", [False, True])
def test_a_convolution_commutes_with_turns_and_freezes(inputs, outputs, settings, flips):
    conv = shaken(GroupConv2d(D4 if flips else "Cyclic(4)", inputs, outputs, **settings))
    x = images(conv.in_channels, 7, 9)
    assert conv(x).std() > 0.1
    assert gap(conv, x, inputs, outputs, flips) < 1e-12
    plain = ad.freeze(conv)
    assert type(plain) is nn.Conv2d
    torch.testing.assert_close(plain(x), conv(x))


def test_the_kernels_are_all_there_are():
    """The counts are the traces of the mean over the group."""
    counts = {"scalar": 3, "regular": 9, "vector": 2, "det": 0}
    for outputs, count in counts.items():
        assert GroupConv2d(D4, "scalar", outputs, 3).dimension == count


def test_a_vector_points_as_the_image_is_shown():
    ramp = torch.arange(5.0).expand(1, 1, 5, 5).double()
    x, y = shaken(GroupConv2d(D4, "scalar", "vector", 3))(ramp)[0, :, 1, 1]
    assert abs(y) < 1e-12 < abs(x)


def test_check_accepts_a_network_and_refuses_a_wrong_activation():
    def network(middle):
        first = GroupConv2d(D4, "scalar", middle, 3)
        return nn.Sequential(first, nn.ReLU(), GroupConv2d(D4, middle, "regular", 3))

    laws = ad.actions.turns(flips=True)
    given = {
        "inputs": images(1).float(),
        "outputs": ad.actions.turns(flips=True, channels="regular"),
    }
    assert ad.check(network("regular"), laws, **given).passed
    assert not ad.check(network("vector"), laws, **given).passed


def test_other_groups_say_how_they_move_the_grid():
    mirror = shaken(
        GroupConv2d("Cyclic(2)", "scalar", "regular", (2, 3), (2, 1), grid=[[[-1, 0], [0, 1]]])
    )
    x = images(1)
    torch.testing.assert_close(mirror(x.flip(-1)), mirror(x).flip(1, -1))
    colours = shaken(GroupConv2d("product(Cyclic(4), Sym(3))", "vector[2]", "vector[2]", 3))
    x = images(3)
    torch.testing.assert_close(
        colours(x.rot90(1, (2, 3)).roll(1, 1)), colours(x).rot90(1, (2, 3)).roll(1, 1)
    )


@pytest.mark.parametrize("channels", ["2*regular", MIXED])
def test_the_norm_and_the_pool_keep_the_law_and_freeze(channels):
    norm = shaken(GroupBatchNorm2d(D4, channels))
    net, x = nn.Sequential(norm, GroupPool2d(D4, channels, 3, 2)), images(len(norm.owners.values))
    x = x * torch.arange(x.shape[1])[:, None, None] + 1
    assert gap(net, x, channels, channels) < 1e-12
    assert gap(net.eval(), x, channels, channels) < 1e-12
    assert gap(shaken(nn.BatchNorm2d(x.shape[1])), x, channels, channels) > 0.1
    torch.testing.assert_close(ad.freeze(net)(x), net(x))


def test_the_quick_norm_is_the_general_one():
    quick, general = (shaken(GroupBatchNorm2d(D4, "2*regular")) for _ in range(2))
    general._is_even, x = False, 3 * images(16) + 2
    torch.testing.assert_close(quick(x), general(x))
    torch.testing.assert_close(quick.eval()(x), general.eval()(x), rtol=1e-3, atol=1e-3)


def test_a_frozen_network_opens_without_this_package():
    shared = EquivariantLinear("O(2)", "vector + scalar", "vector + scalar")
    net = shaken(
        nn.Sequential(
            GroupConv2d(D4, "scalar", "2*regular + scalar", 7),
            OrbitPool(D4, "2*regular + scalar"),
            nn.Flatten(),
            shared,
            shared,
            EquivariantLinear("O(2)", "vector + scalar", "99*vector + scalar"),
        )
    )
    plain, file, x = ad.freeze(net), io.BytesIO(), images(1)
    assert gap(net[:2], x, "scalar", "3*scalar") < 1e-12
    assert plain[3] is plain[4]
    assert net[3] is shared
    torch.save(plain, file, _use_new_zipfile_serialization=False)
    assert b"algebra_dsl" not in file.getvalue()
    torch.testing.assert_close(
        torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x), net(x)
    )


def test_freezing_says_what_it_leaves():
    layer = EquivariantLinear("O(2)", "vector", "vector")
    layer.register_forward_hook(lambda *parts: 2 * parts[2])
    with pytest.warns(ad.AlgebraWarning, match="`0` has a hook"):
        assert type(ad.freeze(nn.Sequential(layer))[0]) is EquivariantLinear
    with pytest.warns(ad.AlgebraWarning, match="no layer to freeze"):
        ad.freeze(nn.ReLU())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: GroupConv2d("Cyclic(8)", "scalar", "regular", 3), "does not map the grid"),
        (lambda: GroupConv2d("SO(2)", "scalar", "vector", 3), "does not map the grid"),
        (lambda: GroupConv2d(D4, "scalar", "regular", (3, 5)), "the same for both"),
        (lambda: GroupConv2d(D4, "scalar", "regular", 2, padding="same"), "equal margins"),
        (lambda: GroupConv2d(D4, "scalar", "regular", 3, groups=2), "no argument `groups`"),
        (lambda: GroupConv2d(D4, "scalar", "regular", 3, 2)(images(1, 8, 8)), "misses the last 1"),
        (lambda: GroupConv2d(D4, "scalar", "regular", 3)(images(2)), r"\[batch, 1, rows"),
        (lambda: GroupPool2d(D4, "regular")(images(8)), "misses the last 1"),
        (lambda: OrbitPool(D4, "vector"), "than permute it"),
    ],
)
def test_what_would_break_the_law_is_refused(fault, message):
    with pytest.raises(ad.AlgebraError, match=message):
        fault()
