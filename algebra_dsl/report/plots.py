"""The figures of the page. Each function gives None when there is nothing to show."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from algebra_dsl.algebras.finite.base import Grid
from algebra_dsl.testing import LawResult, Separation
from algebra_dsl.theory import Theory
from algebra_dsl.theory.printing import format_word

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are text, whatever signs they hold.
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",  # The browser draws the text, so it has a font for any script.
    "svg.hashsalt": "algebra_dsl",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}

MOST_HEAT_MAPS = 12

_MOST_LINES = 10
_MOST_LABELLED_NODES = 30
_MOST_DRAWN_STATES, _MOST_LABELLED_EDGES = 64, 80
_MOST_DRAWN_ROWS, _MOST_NAMED_ROWS = 1_024, 64
_MOST_WRITTEN_CELLS, _MOST_CHARACTERS_ACROSS = 1_024, 110


def as_data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def training_curves(history: Sequence[Mapping[str, Any]]) -> Figure | None:
    if not history:
        return None
    names = [name for name in history[0] if name.endswith(("loss", "accuracy"))]
    panels = {
        kind: [name for name in names if name.endswith(kind)] for kind in ("loss", "accuracy")
    }
    panels = {kind: members for kind, members in panels.items() if members}
    figure, all_axes = _figure(len(panels))
    for axes, (kind, members) in zip(all_axes, panels.items(), strict=True):
        for name in members:
            values = np.array([epoch.get(name) for epoch in history], dtype=float)
            axes.plot(range(1, len(history) + 1), values, ".-", ms=3, label=name.replace("_", " "))
        axes.set(xlabel="epoch", ylabel=kind)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    _use_log_scale(all_axes[0])
    return figure


def error_growth(laws: Sequence[LawResult]) -> Figure | None:
    growing = [law for law in laws if any(0 < point.worst < math.inf for point in law.growth)]
    if not growing:
        return None
    figure, (axes,) = _figure(1)
    for law in sorted(growing, key=lambda law: -law.error)[:_MOST_LINES]:
        lengths = [max(point.length, 0.5) for point in law.growth]
        (line,) = axes.plot(lengths, [point.worst for point in law.growth], ".-", label=law.name)
        axes.plot(lengths, [point.median for point in law.growth], ":", color=line.get_color())
    _use_log_scale(axes)
    return _by_length(figure, axes, "relative error")


def violation_rates(laws: Sequence[LawResult]) -> Figure | None:
    broken = [law for law in laws if law.violations and len(law.growth) > 1]
    if not broken:
        return None
    figure, (axes,) = _figure(1)
    for law in sorted(broken, key=lambda law: -law.rate)[:_MOST_LINES]:
        lengths = [max(point.length, 0.5) for point in law.growth]
        axes.plot(lengths, [100 * point.rate for point in law.growth], ".-", label=law.name)
    axes.set_ylim(-2, 102)
    return _by_length(figure, axes, "cases that break the law (%)")


def _by_length(figure: Figure, axes: Axes, quantity: str) -> Figure:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda length, _: f"{int(length):,}")
    axes.set(xlabel="letters", ylabel=quantity)
    figure.legend(loc="outside right upper")
    return figure


def separation_histogram(separation: Separation | None) -> Figure | None:
    if separation is None:
        return None
    distances = np.array(separation.distances)
    distances = distances[np.isfinite(distances)]
    if not len(distances):
        return None
    figure, (axes,) = _figure(1)
    axes.hist(distances, bins=40, range=(0, max(distances.max(), 1)))
    axes.set(xlabel="relative distance between elements known to differ", ylabel="pairs")
    return figure


def heat_maps(names: Sequence[str], matrices: np.ndarray) -> Figure:
    columns = min(len(names), 4)
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(1.9 * columns + 0.8, 2.0 * rows), layout="constrained")
    largest = np.abs(matrices[np.isfinite(matrices)]).max(initial=1e-12)
    for place, (name, matrix) in enumerate(zip(names, matrices, strict=True), 1):
        axes = figure.add_subplot(rows, columns, place, title=name, xticks=[], yticks=[])
        image = axes.imshow(matrix, "RdBu_r", vmin=-largest, vmax=largest, interpolation="none")
        axes.spines[:].set_visible(True)
    figure.colorbar(image, ax=figure.axes, shrink=0.9, format=ScalarFormatter(useMathText=False))
    return figure


def cayley_graph(graph: networkx.MultiDiGraph, theory: Theory) -> Figure:
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    places = networkx.kamada_kawai_layout(networkx.Graph(graph))
    labelled = len(graph) <= _MOST_LABELLED_NODES
    size = 60 if labelled else 16
    networkx.draw_networkx_nodes(graph, places, ax=axes, node_size=size, node_color="#444")
    keys = []
    for number, name in enumerate(theory.generators[:_MOST_LINES]):
        edges = [(source, target) for source, target, key in graph.edges if key == name]
        networkx.draw_networkx_edges(
            networkx.DiGraph(edges), places, ax=axes, edge_color=f"C{number}", node_size=size
        )
        keys.append(Line2D([], [], color=f"C{number}", label=name))
    for word, place in places.items() if labelled else ():
        axes.annotate(format_word(word, theory), place, (5, 5), textcoords="offset points", size=8)
    axes.set_axis_off()
    figure.legend(handles=keys, loc="outside right upper")
    return figure


def grids(tables: Sequence[Grid], caption: str) -> Figure | None:
    """A cell shows its name, or its number if the names are too long, or else only its colour."""
    tables = [each for each in tables[:MOST_HEAT_MAPS] if len(each.rows) <= _MOST_DRAWN_ROWS]
    if not tables:
        return None
    heights = [1.2 + 0.17 * min(len(each.rows), _MOST_NAMED_ROWS) for each in tables]
    figure = Figure(figsize=(8.4, sum(heights) + 0.3), layout="constrained")
    figure.supxlabel(caption, size=7)
    colours: dict[str, Any] = {"vmin": 0, "vmax": max(each.values.max() for each in tables)}
    panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables, strict=True):
        axes.imshow(table.values, "turbo", aspect="auto", alpha=0.55, **colours)
        axes.set_title(table.title)
        if max(table.values.shape) <= _MOST_NAMED_ROWS:
            _write_entries(axes, table)
    return figure


def _write_entries(axes: Axes, table: Grid) -> None:
    cells, rows = np.array(table.cells), table.rows
    if np.char.str_len(cells).max() * len(table.columns) > _MOST_CHARACTERS_ACROSS:
        cells = table.values.astype(str)
        rows = [f"{name} ({at})" for at, name in enumerate(rows)] if rows == table.columns else rows
    axes.set_xticks(range(len(table.columns)), table.columns, rotation=90, size=7)
    axes.set_yticks(range(len(rows)), rows, size=7)
    for row, column in np.ndindex(cells.shape) if cells.size <= _MOST_WRITTEN_CELLS else ():
        axes.text(column, row, str(cells[row, column]), ha="center", va="center", size=7)


def state_diagram(grid: Grid) -> Figure | None:
    targets, letters = grid.values, grid.columns
    if len(targets) > _MOST_DRAWN_STATES:
        return None
    graph = networkx.DiGraph()
    for state, row in enumerate(targets.tolist()):
        commonest = max(row, key=row.count)
        for target in dict.fromkeys(row):
            names = [name for name, its in zip(letters, row, strict=True) if its == target]
            label = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
            graph.add_edge(
                state, target, label="else" if target == commonest and len(names) > 2 else label
            )
    figure = Figure(figsize=(8.4, 6.5), layout="constrained")
    axes, curve = figure.subplots(), 0.15
    places = networkx.kamada_kawai_layout(networkx.Graph(graph))
    networkx.draw_networkx(
        graph, places, ax=axes, node_color="#ddd", node_size=900, edge_color="#888", font_size=10,
        labels={at: name.replace(": ", "\n", 1)[:20] for at, name in enumerate(grid.rows)},
        connectionstyle=f"arc3,rad={curve}",
    )  # fmt: skip
    for source, target, label in (
        graph.edges(data="label") if graph.size() <= _MOST_LABELLED_EDGES else ()
    ):
        across = places[target] - places[source]
        middle = places[source] + across / 2 + curve / 2 * np.array([across[1], -across[0]])
        offset = (0, 46 * (source == target))
        axes.annotate(label, middle, offset, textcoords="offset points", ha="center", size=9)
    axes.margins(0.1)
    axes.set_axis_off()
    return figure


def _figure(panels: int) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure(figsize=(7 if panels == 1 else 8.4, 3), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def _use_log_scale(axes: Axes) -> None:
    """Unless the values span less than a factor of ten, which may hold no labelled tick."""
    if axes.dataLim.y1 > 10 * axes.dataLim.minposy:
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
