"""Learn the union and intersection of sets from their embeddings, with every lattice law exact."""

import torch

import algebra_dsl as ad

torch.manual_seed(0)
mixing = torch.randn(8, 16)


def embed(sets: torch.Tensor) -> torch.Tensor:
    """Put your own encoder here. A set is a row of 8 zeros and ones."""
    return 0.1 * torch.tanh(sets @ mixing / 3) + 1


model = ad.parse("""
model Sets of DistributiveLattice {
  algebra transport(vectors(dim=16, meet=min(x, y), join=max(x, y)))
  exact all
}""").compile()

a, b = torch.randint(2, (2, 1000, 8)).float()
examples = {
    "meet": (embed(a), embed(b), embed(torch.minimum(a, b))),
    "join": (embed(a), embed(b), embed(torch.maximum(a, b))),
}
print(ad.fit(model, examples=examples))
print(ad.check(model))
