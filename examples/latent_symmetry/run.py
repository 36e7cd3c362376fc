"""Turn and mirror digits in a latent space: `python -m examples.latent_symmetry.run FOLDER`."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

import algebra_dsl as ad
from examples.autoencoder import Autoencoder, train_autoencoder
from examples.mnist_files import read_mnist

HERE = Path(__file__).parent
MOVES = {"r": lambda images: images.rot90(1, (1, 2)), "f": lambda images: images.flip(2)}
LENGTHS = (1, 2, 5, 10, 20, 50, 100)
RATES = (0.003, 0.01)

Word = Sequence[str]


def move_images(word: Word, images: Tensor) -> Tensor:
    for letter in reversed(word):
        images = MOVES[letter](images)
    return images


@dataclass(frozen=True)
class Experiment:
    autoencoder: Autoencoder
    seed: int

    @torch.no_grad()
    def predict(self, model: ad.Model, word: Word, images: Tensor) -> Tensor:
        latents = self.autoencoder.encode(images)
        if model.theory.generators:
            latents = model.act(" ".join(word), latents)
        else:
            for letter in reversed(word):
                latents = model.evaluate(f"{letter}(z)", z=latents)
        return self.autoencoder.decode(latents).sigmoid()

    def error(self, model: ad.Model, length: int, images: Tensor) -> float:
        """The mean squared error of a pixel, with a random word for each hundred images."""
        random, errors = Random(self.seed), []
        for batch in images.split(100):
            word = random.choices(list(MOVES), k=length)
            errors.append(mse_loss(self.predict(model, word, batch), move_images(word, batch)))
        return statistics.fmean(map(float, errors))

    def tune(
        self, program: ad.Program, name: str, training: Tensor, validation: Tensor
    ) -> ad.Model:
        """Trains on words of 1 to 4 letters at each rate, and keeps the best on such words."""
        models = [program.compile(name, self.seed) for _ in RATES]
        for model, rate in zip(models, RATES, strict=True):
            ad.fit(
                model,
                training,
                encoder=self.autoencoder.encode,
                decoder=self.autoencoder.decode,
                operations=MOVES,
                loss=binary_cross_entropy_with_logits,
                sizes=(1, 4),
                rate=rate,
                validation=validation,
                progress=False,
            )
        losses = [model.record.metrics["validation_loss"] for model in models]
        tried = ", ".join(f"{loss:.4f} at {rate}" for rate, loss in zip(RATES, losses, strict=True))
        print(f"{name}: validation loss {tried}", flush=True)
        return models[losses.index(min(losses))]


def plot(
    errors: Mapping[str, list[float]], floor: float, digits: Mapping[str, Tensor], path: Path
) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    halves = figure.add_gridspec(1, 2)
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    axes = left.subplots()
    for name, curve in errors.items():
        axes.plot(LENGTHS, curve, marker="o", label=name)
    axes.axhline(floor, color="grey", linestyle=":", label="autoencoder alone")
    axes.set(xscale="log", yscale="log", xlabel="length of the word", ylabel="squared pixel error")
    axes.legend(frameon=False)
    for axes, (name, row) in zip(right.subplots(len(digits)), digits.items(), strict=True):
        axes.imshow(torch.cat(tuple(row), 1), cmap="Greys", vmin=0, vmax=1)
        axes.set(yticks=[], xticks=[])
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    axes.set_xticks([28 * place + 14 for place in range(len(LENGTHS))], map(str, LENGTHS))
    axes.set_xlabel("length of the word")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the four .gz files of MNIST")
    parser.add_argument("--out", type=Path, default=HERE, help="the folder for the plot")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(arguments.seed)
    training, validation = read_mnist(arguments.folder, "train")[0].split([55_000, 5000])
    test = read_mnist(arguments.folder, "test")[0]
    autoencoder = train_autoencoder(training, dim=64, steps=2500)
    experiment, program = Experiment(autoencoder, arguments.seed), ad.load(HERE / "model.alg")
    models = {
        name: experiment.tune(program, name, training, validation) for name in program.model_names
    }
    floor = float(mse_loss(autoencoder.decode(autoencoder.encode(test)).sigmoid(), test))
    print(f"test error of the autoencoder alone: {floor:.4f}")
    print(f"{'length':<14}" + "".join(f"{length:>8}" for length in LENGTHS))
    errors = {}
    for name, model in models.items():
        errors[name] = [experiment.error(model, length, test) for length in LENGTHS]
        print(f"{name:<14}" + "".join(f"{error:8.4f}" for error in errors[name]), flush=True)
    words = [Random(length).choices(list(MOVES), k=length) for length in LENGTHS]
    digits = {"true": torch.cat([move_images(word, test[:1]) for word in words])} | {
        name: torch.cat([experiment.predict(model, word, test[:1]) for word in words])
        for name, model in models.items()
    }
    plot(errors, floor, digits, arguments.out / "lengths.png")


if __name__ == "__main__":
    main()
