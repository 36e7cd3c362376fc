import pytest
import torch
from torch.distributions import Independent, MultivariateNormal, Normal

import algebra_dsl as ad

POINTS = torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0))
MIRROR = ad.action("Cyclic(2)", a=[[0, 1, 0], [1, 0, 0], [0, 0, -1]])
MOTIONS = ad.actions.rigid_motions(3)


def stretched(x, along):
    return MultivariateNormal(x, along[..., None] * along[..., None, :] + torch.eye(3))


@pytest.mark.parametrize(
    ("function", "action", "is_right"),
    [
        (lambda x: Independent(Normal(x, x.abs() + 1), 1), MIRROR, True),
        (lambda x: Normal(x, x.exp()), MIRROR, False),
        (lambda x: Normal(x, 2.0), MOTIONS, True),
        (lambda x: Normal(x, torch.tensor([1, 1, 1.1])), MOTIONS, False),
        (lambda x: stretched(x, x - x.mean(1, True)), MOTIONS, True),
        (lambda x: stretched(x, (x - x.mean(1, True)).abs()), MOTIONS, False),
    ],
)
def test_a_distribution_moves_as_its_samples_do(function, action, is_right):
    loss = ad.law_loss(function, action, POINTS, outputs=action, rng=torch.Generator())
    assert (loss < 1e-9) == is_right


@pytest.mark.parametrize("action", [MIRROR, ad.actions.permutations(1)])
def test_a_symmetrized_policy_gives_moved_samples_the_same_density(action):
    policy = ad.symmetrize(lambda x: Normal(x.cumsum(1) + 1, x.exp()), action, outputs=action)
    g, taken = action.draw(torch.Generator()), POINTS.sin()
    before = policy(POINTS).log_prob(taken).sum((1, 2))
    after = policy(action(g, POINTS)).log_prob(action(g, taken)).sum((1, 2))
    torch.testing.assert_close(after, before)
    assert ad.check(policy, action, inputs=POINTS, outputs=action, tolerance=1e-5)


def test_a_distribution_of_one_number_moves_too():
    negated, x = ad.action("Cyclic(2)", a=torch.neg), POINTS[0, :, 0]
    assert ad.law_loss(lambda x: Normal(x, 2.0), negated, x, outputs=negated) == 0
    assert ad.law_loss(lambda x: Normal(x.sum(), 2.0), negated, x, outputs=negated) == 0
