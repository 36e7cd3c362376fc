"""How `particles` grows at a constant density, and a frozen policy beside a plain one."""

from __future__ import annotations

import time
from functools import partial

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from benchmarks.timing import best_times

SIZES, DENSITY = (100, 1_000, 10_000), 3.0
MODEL = """model M of O(3) {
  algebra particles(position=vector, totals=scalar, cutoff=1)
  task potential
}"""


def kept_bytes(model: ad.Model, cloud: Tensor) -> int:
    """What the backward pass needs."""
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(cloud.clone().requires_grad_())
    return sum(storages.values())


def growth() -> None:
    model = ad.parse(MODEL).compile()
    clouds = {f"{n:,}": torch.rand(1, n, 3) * (n / DENSITY) ** (1 / 3) for n in SIZES}
    jobs = {name: partial(ad.predict, model, cloud) for name, cloud in clouds.items()}
    print("| particles | energy and forces | memory |")
    for name, seconds in best_times(jobs, clock=time.process_time).items():
        print(
            f"| {name} | {1e3 * seconds:.0f} ms | {kept_bytes(model, clouds[name]) / 1e6:.0f} MB |"
        )


@torch.no_grad()
def policy() -> None:
    layer, hidden = partial(ad.nn.EquivariantLinear, "Dihedral(4)"), "32*regular"
    ours = nn.Sequential(
        layer("4*vector", hidden),
        nn.ReLU(),
        layer(hidden, hidden),
        nn.ReLU(),
        layer(hidden, "vector"),
    )
    nets = {"ours": ours, "frozen": ad.freeze(ours), "plain": ad.nn.perceptron([8, 256, 256, 2])}
    jobs = {name: partial(net, torch.randn(1, 8)) for name, net in nets.items()}
    for name, seconds in best_times(jobs, clock=time.process_time).items():
        print(f"a step of the policy, {name}: {1e6 * seconds:.0f} microseconds")


if __name__ == "__main__":
    torch.set_num_threads(1)
    policy()
    growth()
