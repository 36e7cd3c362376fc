"""Learn union and intersection on the latents of planar sets: `python -m examples.sets.run`."""

from __future__ import annotations

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import algebra_dsl as ad
from examples.autoencoder import Autoencoder, train_autoencoder
from examples.sets import plots
from examples.sets.data import OPERATIONS, iou, random_sets

HERE = Path(__file__).parent
LATTICE = ad.theory("DistributiveLattice")
TRUE = ad.interpret(LATTICE, **OPERATIONS)
DIM = 144
RATES = (0.001, 0.002, 0.004)
REWRITES = (0, 1, 2, 4, 6, 8)


@dataclass(frozen=True)
class Question:
    """A term, a batch of sets and of their latents for each variable, and the true results."""

    term: ad.Term
    latents: dict[str, Tensor]
    truth: Tensor


@dataclass(frozen=True)
class Experiment:
    autoencoder: Autoencoder
    training: Tensor
    seed: int

    def questions(self, sets: Tensor, terms: int) -> list[Question]:
        """`terms` terms of each size from 2 to 10, each on 32 draws from `sets`."""
        random, latents, questions = Random(self.seed), self.autoencoder.encode(sets), []
        for size in [*range(2, 11)] * terms:
            drawn = ad.random_term(LATTICE, size, random)
            rows = {name: random.choices(range(len(sets)), k=32) for name in drawn.variables}
            truth = TRUE.evaluate(drawn.term, **{name: sets[row] for name, row in rows.items()})
            questions.append(Question(drawn.term, {n: latents[r] for n, r in rows.items()}, truth))
        return questions

    def train(self, model: ad.Model, **settings: Any) -> ad.Model:
        ad.fit(
            model,
            self.training,
            encoder=self.autoencoder.encode,
            decoder=self.autoencoder.decode,
            operations=OPERATIONS,
            loss=binary_cross_entropy_with_logits,
            validation=0,
            progress=False,
            **settings,
        )
        return model

    @torch.no_grad()
    def to_sets(self, latents: Tensor) -> Tensor:
        return self.autoencoder.decode(latents) > 0

    @torch.no_grad()
    def predict(self, model: ad.Model, question: Question) -> Tensor:
        return self.to_sets(model.evaluate(question.term, **question.latents))

    def score(self, model: ad.Model, questions: list[Question]) -> float:
        return mean_iou(lambda question: self.predict(model, question), questions)

    def tune(self, program: ad.Program, name: str, sets: Tensor) -> tuple[float, ad.Model]:
        """Every model gets the same rates to choose from, on these validation sets."""
        validation = self.questions(sets, 10)
        models = [self.train(program.compile(name, self.seed), rate=rate) for rate in RATES]
        scores = [self.score(model, validation) for model in models]
        tried = ", ".join(
            f"{score:.3f} at {rate}" for rate, score in zip(RATES, scores, strict=True)
        )
        print(f"{name}: validation IoU {tried}", flush=True)
        best = scores.index(max(scores))
        return RATES[best], models[best]

    def ceiling(self, questions: list[Question]) -> float:
        """The IoU of the true results after a trip through the autoencoder."""
        return mean_iou(lambda each: self.to_sets(self.autoencoder.encode(each.truth)), questions)

    def consistency(self, model: ad.Model, sets: Tensor, rewrites: int, terms: int) -> float:
        return ad.self_consistency(
            model,
            self.autoencoder.encode(sets),
            rewrites=rewrites,
            terms=terms,
            similarity=lambda first, second: iou(self.to_sets(first), self.to_sets(second)),
            seed=self.seed,
        )

    def sweep(self, questions: list[Question]) -> list[tuple[int, float]]:
        """The laws kept and the IoU of each of the 28 pairs of formulas, after short training."""
        points = []
        for row in ad.rank(LATTICE, DIM):
            text = (
                f"model M of DistributiveLattice {{ algebra transport({row.algebra}) check all }}"
            )
            model = ad.parse(text).compile(seed=self.seed)
            self.train(model, epochs=2, batch=64, rate=0.01, clip=1)
            points.append((row.kept, self.score(model, questions)))
            print(f"{row.kept} laws, IoU {points[-1][1]:.3f}: {row.algebra}", flush=True)
        return points


def mean_iou(predict: Callable[[Question], Tensor], questions: list[Question]) -> float:
    """Averaged for each size of term, and then over the sizes. Empty unions are skipped."""
    by_size = defaultdict(list)
    for question in questions:
        by_size[len(question.latents)].append(iou(predict(question), question.truth))
    return statistics.fmean(float(torch.cat(scores).nanmean()) for scores in by_size.values())


def illustrate(
    experiment: Experiment, models: dict[str, ad.Model], test: Tensor, out: Path, sweep: bool
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    questions, curves = experiment.questions(test, 10), {}
    for name, model in models.items():
        curves[name] = [experiment.consistency(model, test, count, 5) for count in REWRITES]
        print(f"{name}: self-consistency {curves[name][-1]:.4f} after {REWRITES[-1]} rewrites")
    plots.consistency(REWRITES, curves, out / "consistency.png")
    shown = questions[:4]
    rows = {"true": [each.truth for each in shown]} | {
        name: [experiment.predict(model, each) for each in shown] for name, model in models.items()
    }
    titles = [ad.format_term(each.term, LATTICE) for each in shown]
    plots.predictions(titles, rows, out / "predictions.png")
    if sweep:
        plots.laws_kept(experiment.sweep(questions), out / "laws.png")


def main() -> None:
    program = ad.load(HERE / "model.alg")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE, help="the folder for the plots")
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="the first picks rates")
    names = program.model_names
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--no-sweep", action="store_true", help="skip the 28 pairs of formulas")
    parser.add_argument("--no-plots", action="store_true", help="measure the IoU alone")
    arguments = parser.parse_args()
    rates: dict[str, float] = {}
    for seed in arguments.seed:
        torch.manual_seed(seed)
        training, validation, test = random_sets(10_000).split([8000, 1000, 1000])
        experiment = Experiment(train_autoencoder(training, DIM, steps=3000), training, seed)
        questions, models = experiment.questions(test, 40), {}
        print(f"seed {seed}: the autoencoder's test IoU is {experiment.ceiling(questions):.3f}")
        for name in arguments.models:
            if name in rates:
                model = experiment.train(program.compile(name, seed), rate=rates[name])
            else:
                rates[name], model = experiment.tune(program, name, validation)
            models[name], weights = model, sum(each.numel() for each in model.parameters())
            score = experiment.score(model, questions)
            print(f"{name}: test IoU {score:.3f}, {weights:,} weights", flush=True)
        if seed == arguments.seed[0] and not arguments.no_plots:
            illustrate(experiment, models, test, arguments.out, not arguments.no_sweep)


if __name__ == "__main__":
    main()
