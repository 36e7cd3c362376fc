import torch
from torch.nn import functional

from algebra_dsl.kernels.twice import joined, silu


def test_three_derivatives_are_those_of_torch():
    def derivatives(activate, join):
        x = torch.linspace(-6, 6, 12, dtype=torch.float64).view(3, 4).requires_grad_()
        found = [activate(join([x, x[:, :1] ** 2, torch.ones(3, 2).double()], 1))]
        for _ in range(3):
            found += torch.autograd.grad(found[-1].sin().sum(), x, create_graph=True)
        return found

    torch.testing.assert_close(derivatives(silu, joined), derivatives(functional.silu, torch.cat))


def test_gradients_may_be_batched():
    x = torch.linspace(-2, 2, 3)
    ours, theirs = (
        torch.autograd.functional.hessian(lambda x, f=f: f(x).sum(), x, vectorize=True)
        for f in (silu, functional.silu)
    )
    torch.testing.assert_close(ours, theirs)
