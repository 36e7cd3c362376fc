"""Train the classifiers, adding each finished run to OUT/runs.jsonl and skipping those in it."""

from __future__ import annotations

import argparse
import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats

import algebra_dsl as ad
from algebra_dsl.nn import LieGroup
from examples.sentences.data import DATA_SETS, read_splits, read_table
from examples.sentences.models import MODELS, build_encoder, count_parameters
from examples.sentences.training import Classifier, Sentences, train
from examples.sentences.vectors import Vectors, file_vectors, hub_vectors

REPEATED = ("SCNN", "SCLie")
"""The models that run with three seeds."""


def run_once(
    arguments: argparse.Namespace, vectors: Vectors, model: str, data: str, seed: int
) -> dict[str, Any]:
    started = time.process_time()
    splits = read_splits(arguments.folder, data)
    classes = sorted({label for rows in splits for label, _ in rows})
    training, validation, test = (
        Sentences.of(
            [vectors.tokenize(text) for _, text in rows],
            [classes.index(label) for label, _ in rows],
        )
        for rows in splits
    )
    group = LieGroup.of(ad.load(Path(__file__).with_name("model.alg")).theory(arguments.group))
    torch.manual_seed(seed)
    encoder = build_encoder(model, vectors.table.shape[1], group)
    best, history = train(Classifier(encoder, vectors.table, len(classes)), training, validation)
    result = {"model": model, "data": data, "seed": seed, "parameters": count_parameters(best)}
    result |= {"validation": history, "test": best.accuracy(test)}
    if data == "SST":
        result |= symmetry_correlations(best, vectors, arguments.folder)
        np.savez(arguments.out / f"{model}-{seed}.npz", x=best.represent(test), y=test.labels)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result | {"cpu_seconds": time.process_time() - started, "max_rss": peak}


def read_symmetry_pairs(folder: Path) -> list[tuple[str, ...]]:
    """The pairs whose score rounds to 1 (the same meaning) or to 5 (another)."""
    rows = read_table(folder / "sis.tsv", "sentence1", "sentence2", "score")
    return [row for row in rows if round(float(row[2])) in (1, 5)]


def symmetry_correlations(model: Classifier, vectors: Vectors, folder: Path) -> dict[str, float]:
    """How the cosine between a sentence and its swapped form follows their sameness of meaning."""
    *sides, scores = zip(*read_symmetry_pairs(folder), strict=True)
    same = [int(float(score) < 3) for score in scores]
    first, second = (
        model.represent(Sentences.of([vectors.tokenize(text) for text in side], same))
        for side in sides
    )
    cosines = torch.cosine_similarity(first, second).numpy()
    return {
        "pearson": float(stats.pearsonr(cosines, same).statistic),
        "spearman": float(stats.spearmanr(cosines, same).statistic),
    }


def read_runs(out: Path) -> list[dict[str, Any]]:
    path = out / "runs.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def load_vectors(arguments: argparse.Namespace) -> Vectors:
    if arguments.vectors is None:
        return hub_vectors()
    splits = (rows for data in arguments.data for rows in read_splits(arguments.folder, data))
    texts = [text for rows in splits for _, text in rows]
    if "SST" in arguments.data:
        texts += [text for row in read_symmetry_pairs(arguments.folder) for text in row[:2]]
    return file_vectors(arguments.vectors, texts)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of the .tsv files")
    parser.add_argument("out", type=Path, help="one folder for each choice of vectors and group")
    parser.add_argument("--vectors", type=Path, help="a word2vec or GloVe file")
    parser.add_argument("--group", default="Lift", help="a Lie algebra of model.alg or the prelude")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--data", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    arguments = parser.parse_args(words)
    vectors = load_vectors(arguments)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for model in arguments.models:
        for seed in range(3 if model in REPEATED else 1):
            for data in arguments.data:
                done = {
                    (run["model"], run["data"], run["seed"]) for run in read_runs(arguments.out)
                }
                if (model, data, seed) in done:
                    continue
                result = run_once(arguments, vectors, model, data, seed)
                with (arguments.out / "runs.jsonl").open("a") as file:
                    print(json.dumps(result), file=file)
                print(f"{model} on {data}, seed {seed}: {result['test']:.1f}%", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except ad.AlgebraError as error:
        sys.exit(str(error))
