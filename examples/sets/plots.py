"""The three plots of the planar sets."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor


def laws_kept(points: Sequence[tuple[int, float]], path: Path) -> None:
    """`points` starts with min and max."""
    figure = Figure((5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(*zip(*points, strict=True), alpha=0.6)
    axes.annotate("min, max", points[0], xytext=(-8, -3), textcoords="offset points", ha="right")
    axes.set(xlabel="lattice laws kept, of 8", ylabel="IoU on held-out sets", ylim=(0, 1))
    axes.set_title("28 pairs of formulas, 250 steps each")
    figure.savefig(path, dpi=100)


def consistency(rewrites: Sequence[int], curves: Mapping[str, list[float]], path: Path) -> None:
    figure = Figure((5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(rewrites, curve, marker="o", label=name)
    axes.set(xlabel="random rewrites by the laws", ylabel="IoU of a term and its rewriting")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def predictions(titles: Sequence[str], rows: Mapping[str, list[Tensor]], path: Path) -> None:
    """For each term, the first draw whose true set covers 15% to 85% of the square."""
    figure = Figure((1.6 * len(titles), 1.6 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(titles))
    for column, title in enumerate(titles):
        cover = rows["true"][column].float().mean((1, 2))
        draw = int(((cover - 0.5).abs() < 0.35).int().argmax())
        grid[0, column].set_title(textwrap.fill(title, 22), fontsize=8)
        for axes, (name, batches) in zip(grid[:, column], rows.items(), strict=True):
            axes.imshow(batches[column][draw], cmap="Blues", vmin=0, vmax=1.3)
            axes.set(xticks=[], yticks=[], ylabel="" if column else name)
    figure.savefig(path, dpi=90)
