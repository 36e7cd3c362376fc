"""Find the laws of two operations, and the symmetry of a function."""

import torch

import algebra_dsl as ad

torch.manual_seed(0)

# Put your own functions, modules or multiplication tables here.
print(ad.discover_laws({"plus": torch.maximum, "times": torch.add}, torch.randn(200, 3)))


def area(rows: torch.Tensor) -> torch.Tensor:
    """Of the parallelogram that two vectors in the plane span, with its sign."""
    return rows[:, 0] * rows[:, 3] - rows[:, 1] * rows[:, 2]


print()
print(ad.discover_symmetry(area, torch.randn(500, 4), vectors=2))
