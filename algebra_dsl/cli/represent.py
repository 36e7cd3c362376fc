"""`algebra-dsl represent`: find matrices that satisfy the laws, or describe those of a model."""

from __future__ import annotations

import argparse
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from algebra_dsl.cli import common
from algebra_dsl.cli.budgets import add_budget, read_budget
from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations import (
    NoRepresentation,
    Representation,
    describe_representation,
    find_representation,
)
from algebra_dsl.representations.facts import DEFAULT_BUDGET
from algebra_dsl.representations.files import file_format, read_matrices
from algebra_dsl.representations.given import read_generators
from algebra_dsl.representations.lie.find import represent_lie
from algebra_dsl.representations.lie.result import LieRepresentation
from algebra_dsl.representations.verification import BrokenLaw, require_laws
from algebra_dsl.theory import Theory

NOTHING_FOUND = 1
_MOST_PRINTED_ENTRIES = 2_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_source(parser)
    parser.add_argument(
        "--dim", type=int, metavar="D", help="default: its own matrices, or the smallest found"
    )
    parser.add_argument(
        "--given", type=Path, metavar="FILE", help="verify these matrices or permutations instead"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="export as .json, .npy or .npz")
    parser.add_argument(
        "--compact",
        action=argparse.BooleanOptionalAction,
        help="for a Lie algebra whose generators commute: rotations, or translations",
    )
    add_budget(parser)
    parser.set_defaults(**asdict(DEFAULT_BUDGET))
    common.add_seed(parser)
    common.add_json_flag(parser)
    parser.epilog = "Given a saved model's folder as SOURCE, it describes that model's matrices."


def run(arguments: argparse.Namespace) -> int:
    if arguments.out:
        file_format(arguments.out)
    try:
        found = _result(arguments)
    except (NoRepresentation, BrokenLaw) as error:
        print(error, file=sys.stderr)
        if arguments.json:
            impossible = getattr(error, "impossible", False)
            common.print_json(
                {"matrices": None, "residual": None, "faithful": False if impossible else "unknown"}
                | {"impossible": impossible, "reason": error.message}
            )
        return NOTHING_FOUND
    if arguments.out:
        found.save(arguments.out)
    if arguments.json:
        common.print_json(found.to_json())
    else:
        print(found, _matrix_text(found, arguments.out), sep="\n\n")
    return 0


def _result(arguments: argparse.Namespace) -> Representation:
    budget = read_budget(arguments)
    if os.path.isdir(arguments.source):
        _refuse(arguments, "a saved model", "dim", "given", "compact")
        found = describe_representation(*_saved_generators(arguments.source), budget)
        return replace(found, method=found.method.replace("given", "the model's", 1))
    theory = common.open_source(arguments)
    if arguments.given:
        _refuse(arguments, "given matrices", "dim", "compact")
        generators = read_generators(theory, read_matrices(arguments.given))
        require_laws(theory, generators)
        return describe_representation(theory, generators, budget)
    if theory.kind == "lie":
        return represent_lie(theory, arguments.dim, arguments.seed, arguments.compact, budget)
    _refuse(arguments, "a group or monoid", "compact")
    return find_representation(theory, arguments.dim, arguments.seed, budget)


def _saved_generators(folder: str) -> tuple[Theory, np.ndarray]:
    import torch

    from algebra_dsl.compiler import load_model
    from algebra_dsl.laws.generators import GeneratorMatrices

    model = load_model(folder, dtype=torch.float64)
    theory = model.theory
    if not isinstance(model.algebra, GeneratorMatrices) or not (
        theory.has_words or theory.kind == "lie"
    ):
        raise AlgebraError(
            f"the model in {folder} does not give a group's or monoid's generators matrices",
            hint=f"`algebra-dsl explain {folder}` shows what it holds.",
        )
    return model.theory, model.algebra.generator_matrices().detach().numpy()


def _refuse(arguments: argparse.Namespace, subject: str, *flags: str) -> None:
    for flag in flags:
        if getattr(arguments, flag) is not None:
            raise AlgebraError(f"`--{flag}` does not apply to {subject}", hint="Leave it out.")


def _matrix_text(found: Representation, out: Path | None) -> str:
    matrices, names = found.matrices, list(found.theory.generators)
    discrete = found.discrete if isinstance(found, LieRepresentation) else matrices[:0]
    if out is not None:
        lost = len(discrete) and file_format(out) == ".npy"
        return f"The matrices are in {out}." + " For the discrete ones, use .npz or .json." * lost
    matrices = np.concatenate([matrices, discrete])
    names += [f"discrete[{place}]" for place in range(1, len(discrete) + 1)]
    if matrices.size > _MOST_PRINTED_ENTRIES:
        return "The matrices are too large to show. Use --json, or --out FILE."
    shown = (
        np.array2string(
            matrix.round(6) + 0.0,
            max_line_width=400,
            suppress_small=True,
            threshold=_MOST_PRINTED_ENTRIES,
        )
        for matrix in matrices
    )
    return "\n".join(f"{name} =\n{rows}" for name, rows in zip(names, shown, strict=True))
