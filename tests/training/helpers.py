"""Small models and data sets for the tests of training."""

import csv
import io
import itertools
from types import SimpleNamespace

import torch

import algebra_dsl as ad
from algebra_dsl.cli import main
from algebra_dsl.cli.files.examples import open_for, read_examples
from algebra_dsl.training.reading import ExampleReader

WORDS = [list(word) for n in range(4) for word in itertools.product((1, 2, -1, -2), repeat=n)]


def source(readout="linear(out=1)", task="regression", algebra="matrices(dim=2)", rest=""):
    lines = [f"algebra {algebra}", f"readout {readout}", task and f"task {task}", rest]
    return "model M of Braid(3) {\n" + "\n".join(filter(None, lines)) + "\n}\n"


def build(*arguments, seed=0, **keywords):
    return ad.parse(source(*arguments, **keywords)).compile(seed=seed)


def fit(model, inputs, targets, **keywords):
    return ad.fit(model, inputs, targets, **{"progress": False, "epochs": 2, **keywords})


def writhe(word):
    """The sum of the exponents, which the braid relation keeps."""
    return sum(1 if letter > 0 else -1 for letter in word)


def corner(word):
    """An entry of the word's matrix in SL(2, Z), which no abelian representation can give."""
    left, right = 1, 0
    for letter in word:
        if abs(letter) == 1:
            right += letter * left
        else:
            left -= letter // 2 * right
    return left


WRITHES = [writhe(word) for word in WORDS]
CORNERS = [corner(word) for word in WORDS]


def same_weights(first, second, tolerance=0.0):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(
        torch.allclose(first[name], second[name], rtol=0, atol=tolerance) for name in first
    )


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_file(model, path, targets=(), **options):
    """The `examples` that `train` makes of a file, with the fields of their schema."""
    reader = ExampleReader(model, model.settings)
    reader.schema.columns = targets
    with open_for(model, path, [], targets, **options) as table:
        (examples,) = read_examples(model, reader, table).sample(10**9)
    return SimpleNamespace(examples=examples, **vars(reader.schema))


def command(capsys, *words):
    """The exit status, standard output and standard error of one command."""
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))
