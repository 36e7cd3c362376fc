"""`algebra-dsl represent`: find matrices that satisfy the laws, or describe those of a model."""

from __future__ import annotations

import argparse
import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from algebra_dsl.cli import common
from algebra_dsl.cli.budgets import add_budget, read_budget
from algebra_dsl.errors import AlgebraError
from algebra_dsl.outputs import write_atomically
from algebra_dsl.representations import (
    NoRepresentation,
    Representation,
    describe_representation,
    find_representation,
)
from algebra_dsl.representations.evaluation import realified
from algebra_dsl.representations.facts import DEFAULT_BUDGET
from algebra_dsl.representations.files import file_format, read_matrices
from algebra_dsl.representations.given import read_generators
from algebra_dsl.representations.lie.find import represent_lie
from algebra_dsl.representations.lie.result import LieRepresentation
from algebra_dsl.representations.verification import BrokenLaw, require_laws
from algebra_dsl.theory import Theory

if TYPE_CHECKING:
    from algebra_dsl.compiler import Model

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
    parser.epilog = (
        "Given a saved model's folder as SOURCE, it shows its matrices, tables or automaton."
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.out:
        file_format(arguments.out)
    saved = _saved_model(arguments) if os.path.isdir(arguments.source) else None
    if saved is not None and _show_finite(saved, arguments):
        return 0
    try:
        found = _result(arguments, saved)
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


def _result(arguments: argparse.Namespace, saved: Model | None) -> Representation:
    budget = read_budget(arguments)
    if saved is not None:
        theory, matrices = _saved_generators(saved, arguments.source)
        is_complex = np.iscomplexobj(matrices)
        real = realified(matrices) if is_complex else matrices
        found = describe_representation(theory, real, budget)
        method = found.method.replace("given", "the model's", 1)
        return replace(found, method=method + ", with A + Bi as [[A, -B], [B, A]]" * is_complex)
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


def _saved_model(arguments: argparse.Namespace) -> Model:
    _refuse(arguments, "a saved model", "dim", "given", "compact")

    import torch

    from algebra_dsl.compiler import load_model

    return load_model(arguments.source, dtype=torch.float64)


def _show_finite(model: Model, arguments: argparse.Namespace) -> bool:
    """Whether the model is a table or an automaton, which this has then shown."""
    from algebra_dsl.algebras.finite.base import FiniteAlgebra

    algebra, classes, out = model.algebra, model.record.classes or (), arguments.out
    if not isinstance(algebra, FiniteAlgebra):
        return False
    classes = () if algebra.has_readout else classes
    facts = algebra.to_json(classes) | {"rounded": algebra.is_rounded}
    if out and file_format(out) != ".json":
        raise AlgebraError("tables and automata are exported as JSON", hint="Try `--out x.json`.")
    if out:
        write_atomically(out, json.dumps(facts).encode())
    if arguments.json:
        common.print_json(facts)
    else:
        print(
            algebra.caption(), *[f"It is in {out}."] if out else algebra.grids(classes), sep="\n\n"
        )
    return True


def _saved_generators(model: Model, folder: str) -> tuple[Theory, np.ndarray]:
    from algebra_dsl.laws.generators import GeneratorMatrices

    theory = model.theory
    if not isinstance(model.algebra, GeneratorMatrices) or not (
        theory.reads_words or theory.kind == "lie"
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
