"""Learn union and intersection on the latents of planar sets: `python -m examples.sets.run`."""

from __future__ import annotations

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import algebra_dsl as ad
from algebra_dsl.compiler import Model
from algebra_dsl.prover.ranking import rank
from algebra_dsl.theory import Term
from algebra_dsl.theory.printing import format_term
from algebra_dsl.theory.random_terms import random_term
from examples.autoencoder import Autoencoder, train_autoencoder
from examples.sets import plots
from examples.sets.data import OPERATIONS, iou, random_sets, true_set

HERE = Path(__file__).parent
LATTICE = ad.theory("DistributiveLattice")
DIM = 144
RATES = (0.001, 0.002, 0.004)
REWRITES = (0, 1, 2, 4, 6, 8)


@dataclass(frozen=True)
class Question:
    """A term, a batch of sets and of their latents for each variable, and the true results."""

    term: Term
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
            drawn = random_term(LATTICE, size, random)
            rows = {name: random.choices(range(len(sets)), k=32) for name in drawn.variables}
            truth = true_set(drawn.term, {name: sets[row] for name, row in rows.items()})
            questions.append(Question(drawn.term, {n: latents[r] for n, r in rows.items()}, truth))
        return questions

    def train(self, model: Model, **settings: float) -> Model:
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
    def predict(self, model: Model, question: Question) -> Tensor:
        return self.to_sets(model.evaluate(question.term, **question.latents))

    def score(self, model: Model, questions: list[Question]) -> float:
        return mean_iou(lambda question: self.predict(model, question), questions)

    def tune(self, program: ad.Program, name: str, validation: list[Question]) -> Model:
        """Every model gets the same rates to choose from, on the validation sets."""
        models = [self.train(program.compile(name, self.seed), rate=rate) for rate in RATES]
        scores = [self.score(model, validation) for model in models]
        tried = ", ".join(
            f"{score:.3f} at {rate}" for rate, score in zip(RATES, scores, strict=True)
        )
        print(f"{name}: validation IoU {tried}", flush=True)
        return models[scores.index(max(scores))]

    def consistency(self, model: Model, sets: Tensor, rewrites: int, terms: int) -> float:
        return ad.self_consistency(
            model,
            self.autoencoder.encode(sets),
            rewrites=rewrites,
            terms=terms,
            similarity=lambda first, second: iou(self.to_sets(first), self.to_sets(second)),
            seed=self.seed,
        )

    def sweep(self, questions: list[Question]) -> list[tuple[int, float]]:
        """The laws kept and the IoU of each of the 28 mirrored algebras, after short training."""
        points = []
        for row in rank(LATTICE, DIM):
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE, help="the folder for the plots")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-sweep", action="store_true", help="skip the 28 mirrored algebras")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(arguments.seed)
    training, validation, test = random_sets(10_000).split([8000, 1000, 1000])
    autoencoder = train_autoencoder(training, DIM, steps=3000)
    experiment = Experiment(autoencoder, training, arguments.seed)
    program, for_tuning = ad.load(HERE / "model.alg"), experiment.questions(validation, 10)
    models = {name: experiment.tune(program, name, for_tuning) for name in program.model_names}

    questions = experiment.questions(test, 40)
    encoded = mean_iou(lambda each: experiment.to_sets(autoencoder.encode(each.truth)), questions)
    print(f"test IoU of the autoencoder on the true results: {encoded:.3f}")
    curves = {}
    for name, model in models.items():
        curves[name] = [experiment.consistency(model, test, count, 5) for count in REWRITES]
        weights = sum(each.numel() for each in model.parameters())
        print(
            f"{name}: test IoU {experiment.score(model, questions):.3f}, self-consistency "
            f"{curves[name][-1]:.4f} after {REWRITES[-1]} rewrites, {weights:,} weights",
            flush=True,
        )
    plots.consistency(REWRITES, curves, arguments.out / "consistency.png")
    shown = questions[:4]
    rows = {"true": [each.truth for each in shown]} | {
        name: [experiment.predict(model, each) for each in shown] for name, model in models.items()
    }
    titles = [format_term(each.term, LATTICE) for each in shown]
    plots.predictions(titles, rows, arguments.out / "predictions.png")
    if not arguments.no_sweep:
        plots.laws_kept(experiment.sweep(questions[:90]), arguments.out / "laws.png")


if __name__ == "__main__":
    main()
