"""A small autoencoder of square images, trained once and then frozen."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

_HIDDEN, _BATCH, _RATE = 384, 128, 0.002


@dataclass(frozen=True)
class Autoencoder:
    """Its latents have mean 0 and variance 1 in each coordinate."""

    encoder: nn.Module
    decoder: nn.Module
    mean: Tensor
    deviation: Tensor
    side: int

    def encode(self, images: Tensor) -> Tensor:
        return (self.encoder(2 * images.flatten(1).float() - 1) - self.mean) / self.deviation

    def decode(self, latents: Tensor) -> Tensor:
        """Logits `[batch, side, side]`."""
        return self.decoder(latents * self.deviation + self.mean).view(-1, self.side, self.side)


def train_autoencoder(images: Tensor, dim: int, steps: int) -> Autoencoder:
    """It sees the images in all eight orientations, and is told nothing of any operation."""
    side = images.shape[-1]
    encoder, decoder = (
        nn.Sequential(nn.Linear(size_in, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, size_out))
        for size_in, size_out in ((side * side, dim), (dim, side * side))
    )
    whole = nn.Sequential(encoder, decoder)
    optimizer = torch.optim.Adam(whole.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _RATE, total_steps=steps, pct_start=0.1, cycle_momentum=False
    )

    def draw(count: int) -> Tensor:
        parts = images[torch.randint(len(images), (count,))].float().chunk(8)
        turned = [part.rot90(place, (1, 2)) for place, part in enumerate(parts)]
        return torch.cat([*turned[:4], *(part.mT for part in turned[4:])]).flatten(1)

    for _ in range(steps):
        batch = draw(_BATCH)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(whole(2 * batch - 1), batch).backward()
        optimizer.step()
        schedule.step()
    whole.requires_grad_(False)
    deviation, mean = torch.std_mean(encoder(2 * draw(8000) - 1), 0)
    return Autoencoder(encoder, decoder, mean, deviation, side)
