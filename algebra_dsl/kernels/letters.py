"""The matrices of the letters, from the logarithms of the generators."""

import torch
from torch import Tensor


def letter_table(logs: Tensor, signs: Tensor | None = None) -> Tensor:
    """`[2n + 1, ..., d, d]`: the identity, `exp(logs)`, then the inverses from last to first."""
    wide = logs.double()
    generators, inverses = torch.linalg.matrix_exp(torch.stack([wide, -wide]))
    identity = torch.eye(logs.shape[-1], dtype=wide.dtype, device=logs.device)
    if signs is not None:
        flips = torch.where(identity[0] == 1, signs.to(wide)[..., None], 1.0)
        generators, inverses = generators * flips[..., :, None], inverses * flips[..., None, :]
    identity = identity.expand(1, *logs.shape[1:])
    return torch.cat([identity, generators, inverses.flip(0)]).to(logs.dtype)
