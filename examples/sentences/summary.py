"""Print the tables of the finished runs, and draw the t-SNE plot."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from examples.sentences.data import DATA_SETS
from examples.sentences.models import MODELS
from examples.sentences.run import read_runs

Runs = list[dict[str, Any]]


def accuracies(runs: Runs, model: str) -> np.ndarray:
    """`[seeds, data sets + 1]`, the average last; NaN where a run is missing."""
    found = {(run["seed"], run["data"]): run["test"] for run in runs if run["model"] == model}
    seeds = range(1 + max(seed for seed, _ in found))
    table = np.array([[found.get((seed, data), np.nan) for data in DATA_SETS] for seed in seeds])
    return np.column_stack([table, table.mean(axis=1)])


def spread(values: np.ndarray, form: str = ".1f") -> str:
    """The mean, with the standard deviation over the seeds if there are several."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return "".join(f"{value:{form}}" for value in values)
    return f"{values.mean():{form}} ± {values.std(ddof=1):{form.lstrip('+')}}"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def print_accuracies(runs: Runs, models: list[str]) -> None:
    tables = {model: accuracies(runs, model) for model in models}
    rows = [[model, *map(spread, table.T)] for model, table in tables.items()]
    if {"SCLie", "SCNN"} <= tables.keys():
        gaps = np.array([a - b for a, b in zip(tables["SCLie"], tables["SCNN"], strict=False)])
        rows.append(["SCLie - SCNN", *(spread(column, "+.1f") for column in gaps.T)])
    print_table(["", *DATA_SETS, "average"], rows)


def print_details(runs: Runs, models: list[str]) -> None:
    def row(model: str) -> list[str]:
        own = [run for run in runs if run["model"] == model]
        correlations = (
            spread(np.array([run.get(name, np.nan) for run in own]), ".2f")
            for name in ("pearson", "spearman")
        )
        longest = max(run["cpu_seconds"] for run in own)
        return [
            model,
            *correlations,
            f"{min(run['parameters'] for run in own):,}",
            f"{longest:.0f}",
        ]

    header = ["", "SIS Pearson", "SIS Spearman", "parameters", "longest run (CPU s)"]
    print_table(header, map(row, models))


def plot_representations(out: Path, path: Path) -> None:
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import normalize

    figure = Figure(figsize=(8, 4), layout="constrained")
    for axes, model in zip(figure.subplots(1, 2), ("DPCNN", "DPCLie"), strict=True):
        saved = np.load(out / f"{model}-0.npz")
        points = TSNE(random_state=0, max_iter=500).fit_transform(normalize(saved["x"]))
        for label, name in enumerate(("negative", "positive")):
            axes.scatter(*points[saved["y"] == label].T, s=5, alpha=0.7, label=name)
        axes.set(title=model, xticks=[], yticks=[])
    axes.legend(markerscale=3)
    figure.savefig(path, dpi=80)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder that examples.sentences.run wrote")
    parser.add_argument("--plot", type=Path, help="where to draw SST's test sentences")
    arguments = parser.parse_args(words)
    runs = read_runs(arguments.out)
    models = [model for model in MODELS if any(run["model"] == model for run in runs)]
    if not models:
        parser.error(f"{arguments.out} holds no runs")
    print_accuracies(runs, models)
    print_details(runs, models)
    if arguments.plot:
        if not all((arguments.out / f"{name}-0.npz").exists() for name in ("DPCNN", "DPCLie")):
            parser.error("the plot needs the runs of DPCNN and DPCLie on SST")
        plot_representations(arguments.out, arguments.plot)


if __name__ == "__main__":
    main()
