"""An algebra inside a network: as a recurrence that tracks S5, and as positions on a tree."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from examples.baseline_training import count_weights
from examples.layers.networks import Attention, Gru, Network, States

PROGRAM = ad.load(Path(__file__).with_name("model.alg"))
S5 = ad.theory("Sym(5)")
WIDTH, BATCH, NOISE, TOKENS = 64, 32, 0.3, 16
CODES = torch.randn(len(S5.generators), 16, generator=torch.Generator().manual_seed(0))
SEEDS = (10, 11, 12)
CHOICES = ((0.003, 0.0), (0.01, 0.0), (0.01, 0.3))
"""A peak rate, and the dropout after each mixer."""
VALIDATION, TEST = 100, 200
"""The seeds of their data."""
UNLABELLED = -100


@dataclass(frozen=True)
class Data:
    inputs: Tensor
    labels: Tensor
    positions: tuple[Tensor, ...] = ()


@dataclass(frozen=True)
class Contender:
    build: Callable[[float], nn.Module]
    """From a dropout."""
    draw: Callable[[int, int, int], Data]
    """From a count, a size and a seed."""


def noisy_words(count: int, length: int, seed: int) -> Data:
    """Noisy codes of the four adjacent swaps, and the permutation after each."""
    rng = torch.Generator().manual_seed(seed)
    words = torch.randint(len(CODES), (count, length), generator=rng)
    elements = ad.Engine(S5).element_numbers(words.numpy() + 1, prefixes=True)
    noise = NOISE * torch.randn(count, length, CODES.shape[1], generator=rng)
    return Data(CODES[words] + noise, torch.tensor(elements))


def trees(positions: Callable[[list[str]], Tensor], count: int, levels: int, seed: int) -> Data:
    """Full binary trees, level by level. Each node is to name the token of its parent."""
    nodes = torch.arange(1, 2**levels)
    tokens = torch.randint(
        TOKENS, (count, len(nodes)), generator=torch.Generator().manual_seed(seed)
    )
    labels = tokens[:, nodes // 2 - 1].masked_fill(nodes == 1, UNLABELLED)
    return Data(tokens, labels, (positions([f"{node:b}"[1:] for node in nodes.tolist()]),))


def as_words(paths: list[str]) -> Tensor:
    return torch.tensor(
        [[int(turn) + 1 for turn in path] + [0] * (len(paths[-1]) - len(path)) for path in paths]
    )


def as_numbers(paths: list[str]) -> Tensor:
    return torch.arange(float(len(paths)))[:, None]


def as_levels_and_places(paths: list[str]) -> Tensor:
    return torch.tensor([[len(path), int(f"0{path}", 2)] for path in paths]).float()


def fresh(name: str) -> ad.Model:
    return PROGRAM.compile(name, seed=int(torch.randint(2**31, ())))


def tracker(mixer: Callable[[float], nn.Module]) -> Contender:
    def build(dropout: float) -> nn.Module:
        return Network(nn.Linear(CODES.shape[1], WIDTH), partial(mixer, dropout), WIDTH, 120)

    return Contender(build, noisy_words)


def tree_reader(name: str, positions: Callable[[list[str]], Tensor]) -> Contender:
    def build(dropout: float) -> nn.Module:
        embed = nn.Embedding(TOKENS, WIDTH)
        return Network(embed, lambda: Attention(fresh(name), WIDTH, dropout, False), WIDTH, TOKENS)

    return Contender(build, partial(trees, positions))


TRACKERS = {
    "states": tracker(lambda dropout: States(fresh("Recurrence"), WIDTH, dropout)),
    "GRU": tracker(partial(Gru, WIDTH)),
    "transformer": tracker(lambda dropout: Attention(fresh("Line"), WIDTH, dropout, True)),
}
TREE_READERS = {
    "words in left and right": tree_reader("Tree", as_words),
    "rotary, by number": tree_reader("Line", as_numbers),
    "rotary, by level and place": tree_reader("Plane", as_levels_and_places),
}


def train(
    contender: Contender, size: int, steps: int, choice: tuple[float, float], seed: int
) -> nn.Module:
    rate, dropout = choice
    torch.manual_seed(seed)
    network, data = contender.build(dropout), contender.draw(steps * BATCH, size, seed)
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    for step, rows in enumerate(torch.arange(steps * BATCH).split(BATCH)):
        # Sequences grow to their full length during the first half of training.
        length = None if data.positions else round(3 * (size / 3) ** (step / steps / 0.5))
        inputs, labels = data.inputs[rows, :length], data.labels[rows, :length]
        optimizer.zero_grad()
        logits = network(inputs, *data.positions).flatten(0, 1)
        nn.functional.cross_entropy(logits, labels.flatten(), label_smoothing=0.1).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return network.eval()


@torch.no_grad()
def accuracy(network: nn.Module, data: Data) -> float:
    """In percent, over the last quarter of the positions."""
    last = data.labels.shape[1] // 4
    guesses = torch.cat([network(x, *data.positions).argmax(-1) for x in data.inputs.split(BATCH)])
    return 100 * float((guesses == data.labels)[:, -last:].float().mean())


def compare(
    contenders: dict[str, Contender], sizes: tuple[int, ...], steps: int, unit: str
) -> None:
    """Training has the first size. The first seed chooses by validation data of every size."""
    print("| model | weights |", " | ".join(f"{size} {unit}" for size in sizes), "|")
    print("| --- " * (2 + len(sizes)) + "|")
    for name, contender in contenders.items():
        tried = {each: train(contender, sizes[0], steps, each, SEEDS[0]) for each in CHOICES}
        held_out = [contender.draw(128, size, VALIDATION) for size in sizes]
        merits = {each: [accuracy(tried[each], data) for data in held_out] for each in CHOICES}
        best = max(CHOICES, key=lambda each: sum(merits[each]))
        print(f"{name} takes {best} of {merits}", file=sys.stderr)
        networks = [tried[best], *(train(contender, sizes[0], steps, best, x) for x in SEEDS[1:])]
        cells = [f"{count_weights(networks[0]):,}"]
        for size in sizes:
            data = contender.draw(256, size, TEST)
            scores = [accuracy(network, data) for network in networks]
            cells.append(f"{sum(scores) / len(scores):.1f} ({min(scores):.1f}-{max(scores):.1f})")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["s5", "trees"], help="run one of the two tasks")
    only = parser.parse_args().only
    if only != "trees":
        compare(TRACKERS, (32, 128, 512), 1_400, "steps")
    if only != "s5":
        compare(TREE_READERS, (5, 6, 8), 300, "levels")


if __name__ == "__main__":
    main()
