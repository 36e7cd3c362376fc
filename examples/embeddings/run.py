"""Learn union and intersection on real embeddings: `python -m examples.embeddings.run`."""

from __future__ import annotations

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import algebra_dsl as ad
from examples.embeddings import encoders
from examples.embeddings.data import LATTICE, SETS, Question, pairs, split, terms

HERE = Path(__file__).parent
OPERATIONS = ("meet", "join")
EXAMPLES = 4000
SIZES = (3, 4, 6, 8)
RATES = (0.003, 0.01)
RIDGES = (0.001, 0.01, 0.1, 1.0)

Evaluate = Callable[..., Tensor]
"""Takes a term, and latents for its variables."""


def embed(kind: str) -> Tensor:
    """The raw embedding of each set."""
    if kind == "Sentences":
        return encoders.minilm([encoders.sentence(members) for members in SETS])
    return encoders.resnet([encoders.picture(members) for members in SETS])


def mean_of_operands(term: Any, /, **latents: Tensor) -> Tensor:
    return torch.stack(list(latents.values())).mean(0)


def ridge_probes(a: Tensor, b: Tensor, results: Tensor) -> list[Callable[..., Tensor]]:
    """For each of `RIDGES`, a linear map of the usual features of a pair of embeddings."""

    def features(x: Tensor, y: Tensor) -> Tensor:
        return torch.cat([x + y, (x - y).abs(), x * y], 1)

    deviation, mean = torch.std_mean(features(a, b), 0)
    deviation = deviation + deviation.mean() / 100
    rows, offset = (features(a, b) - mean) / deviation, results.mean(0)
    gram, moments = rows.T @ rows / len(rows), rows.T @ (results - offset) / len(rows)

    def probe(ridge: float) -> Callable[..., Tensor]:
        weights = torch.linalg.solve(gram + ridge * torch.eye(len(gram)), moments)
        return lambda x, y: (features(x, y) - mean) / deviation @ weights + offset

    return [probe(ridge) for ridge in RIDGES]


@dataclass(frozen=True)
class Experiment:
    latents: Tensor
    seed: int

    def examples(self, sets: Tensor) -> dict[str, tuple[Tensor, ...]]:
        rng, examples = torch.Generator().manual_seed(self.seed), {}
        for name in OPERATIONS:
            known = pairs(name, sets)
            rows = torch.randperm(len(known.results), generator=rng)[:EXAMPLES]
            columns = (*known.operands.values(), known.results)
            examples[name] = tuple(self.latents[column[rows]] for column in columns)
        return examples

    @torch.no_grad()
    def retrieval(self, evaluate: Evaluate, questions: Sequence[Question]) -> float:
        """How often the embedding nearest to the answer, of all 512, is that of the true set."""
        hits = []
        for question in questions:
            operands = {name: self.latents[sets] for name, sets in question.operands.items()}
            nearest = torch.cdist(evaluate(question.term, **operands), self.latents).argmin(1)
            hits.append(nearest == question.results)
        return float(torch.cat(hits).float().mean())

    def best(self, candidates: Sequence[Evaluate], validation: Tensor) -> int:
        questions = [pairs(name, validation) for name in OPERATIONS]
        scores = [self.retrieval(each, questions) for each in candidates]
        return scores.index(max(scores))

    def methods(self, kind: str, rates: dict[str, float]) -> dict[str, Evaluate]:
        """The networks choose their rate at the first seed, and leave it in `rates`."""
        training, validation, _ = split(self.seed)
        program, examples = ad.load(HERE / "model.alg"), self.examples(training)

        def compiled(name: str) -> ad.Model:
            return program.compile(kind + name, self.seed)

        def trained(name: str, **settings: Any) -> Evaluate:
            model, start = compiled(name), time.process_time()
            ad.fit(model, examples=examples, progress=False, **settings)
            print(f"{model.name}: {time.process_time() - start:.0f} s of CPU time", flush=True)
            return model.evaluate

        probes = zip(*(ridge_probes(*examples[name]) for name in OPERATIONS), strict=True)
        ridges = [ad.interpret(LATTICE, meet=meet, join=join).evaluate for meet, join in probes]
        tried = [rates[kind]] if kind in rates else RATES
        networks = [trained("Networks", rate=rate) for rate in tried]
        best = self.best(networks, validation)
        rates[kind] = tried[best]
        return {
            "transport": trained("Transport"),
            "networks": networks[best],
            "ridge probe": ridges[self.best(ridges, validation)],
            "mean": mean_of_operands,
            "untrained transport": compiled("Transport").evaluate,
        }

    def test(self, evaluate: Evaluate) -> list[float]:
        sets = split(self.seed)[2]
        columns = [[pairs(name, sets)] for name in OPERATIONS]
        columns += [terms(size, sets, self.seed) for size in SIZES]
        return [self.retrieval(evaluate, questions) for questions in columns]


def print_row(name: str, cells: Sequence[Any]) -> None:
    shown = (f"{100 * cell:.1f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"{name:<20}" + "".join(f"{cell:>7}" for cell in shown), flush=True)


def main() -> None:
    kinds = ("Sentences", "Pictures")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--kind", nargs="+", choices=kinds, default=kinds)
    arguments = parser.parse_args()
    rates: dict[str, float] = {}
    for kind in arguments.kind:
        latents, scores = embed(kind), defaultdict(list)
        for seed in arguments.seed:
            experiment = Experiment(latents, seed)
            methods = experiment.methods(kind, rates)
            print_row(f"{kind}, seed {seed}", [*OPERATIONS, *SIZES])
            for name, evaluate in methods.items():
                scores[name].append(experiment.test(evaluate))
                print_row(name, scores[name][-1])
        print_row(f"{kind}, mean", [*OPERATIONS, *SIZES])
        for name, rows in scores.items():
            print_row(name, [statistics.fmean(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    main()
