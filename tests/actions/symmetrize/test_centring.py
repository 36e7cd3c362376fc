import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import actions
from tests.actions.symmetrize.arbitrary import noise

MASK = (torch.arange(6) < 4).expand(3, 6)


def energy(points, mask):
    squares = (points[:, :, None] - points[:, None]).square().sum(-1)
    return (mask[:, None] * mask[..., None] / (1 + squares)).sum((1, 2))


def padded(padding, dtype=torch.float32):
    return noise(3, 6, 3).to(dtype).where(MASK[..., None], padding)


@pytest.mark.parametrize("action", [actions.translations(3), actions.rigid_motions(3)])
def test_far_padding_leaves_an_invariant_function_unchanged_or_is_refused(action):
    net = ad.symmetrize(energy, (action, None))
    for points in (padded(0), padded(100), padded(1e3), padded(1e4, torch.float64)):
        torch.testing.assert_close(net(points, MASK), energy(points, MASK), rtol=5e-5, atol=0)
    for points in (padded(1e6), padded(1e9), padded(1e18, torch.float64)):
        with pytest.raises(ad.AlgebraError, match="rounds away"):
            net(points, MASK)


def test_digits_that_do_not_matter_may_be_lost():
    points = padded(1e-9 * noise(3, 6, 3, seed=1).float())
    net = ad.symmetrize(energy, (actions.rigid_motions(3), None))
    torch.testing.assert_close(net(points, MASK), energy(points, MASK))


def test_vmap_works_where_no_values_are_read_and_is_refused_elsewhere():
    def gradients(net):
        return torch.func.vmap(torch.func.grad(lambda x: net(x[None]).sum()))(points)

    def function(x):
        return energy(x, MASK[:1])

    points = padded(0)
    centred = ad.symmetrize(function, actions.translations(3))
    centred(points[:1])
    torch.testing.assert_close(gradients(centred), gradients(function))
    with pytest.raises(ad.AlgebraError, match="under `vmap`"):
        gradients(ad.symmetrize(function, actions.rigid_motions(3)))
