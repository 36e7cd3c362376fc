"""Plain loops, and random inputs for them."""

import torch


def loop_prefixes(table, words):
    identity = torch.eye(table.shape[-1], dtype=table.dtype).expand(len(words), *table.shape[1:])
    products = [identity]
    for letters in words.unbind(1):
        padding = (letters == 0).view(-1, *[1] * (table.ndim - 1))
        products.append(products[-1] @ torch.where(padding, identity, table[letters]))
    return torch.stack(products, dim=1)[:, 1:]


def loop_product(table, words):
    return loop_prefixes(table, torch.nn.functional.pad(words, (1, 0)))[:, -1]


def random_table(rows, size, blocks=(), dtype=torch.float64):
    """Far from orthogonal, yet tame enough for products of some dozens."""
    rng = torch.Generator().manual_seed(size)
    noise = torch.randn(rows, *blocks, size, size, generator=rng, dtype=torch.float64)
    table = torch.linalg.qr(noise).Q + 0.1 * noise.flip(0) / size**0.5
    table[0] = torch.eye(size)
    return table.to(dtype).contiguous().requires_grad_()


def random_words(batch, length, least, most):
    rng = torch.Generator().manual_seed(batch + length)
    return torch.randint(least, most + 1, (batch, length), generator=rng)


def value_and_gradient(function, argument, *others):
    out = function(argument, *others)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out.dtype)
    return out.detach(), torch.autograd.grad(out, argument, weights)[0]


def assert_agree(actual, expected, tolerance=None):
    """Relative to the largest entry, because single entries cancel."""
    for got, wanted in zip(actual, expected, strict=True):
        bound = tolerance or (1e-11 if got.dtype == torch.float64 else 1e-4)
        scale = float(wanted.detach().abs().max()) if wanted.numel() else 0
        torch.testing.assert_close(got, wanted, rtol=0, atol=bound * scale)
