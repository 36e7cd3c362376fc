"""`algebra-dsl represent`: find matrices that satisfy the laws, or describe those of a model."""

from __future__ import annotations

import argparse
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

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
from algebra_dsl.representations.files import file_format, read_matrices, write_matrices
from algebra_dsl.representations.given import BrokenLaw, read_generators, require_laws
from algebra_dsl.representations.lie.find import NoLieRepresentation, represent_lie
from algebra_dsl.theory import Theory

NOTHING_FOUND = 1
_MOST_PRINTED_ENTRIES = 2_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_source(parser)
    parser.add_argument("--dim", type=int, metavar="D", help="default: as small as is found")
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
        theory, matrices, facts, text = _result(arguments)
    except (NoRepresentation, NoLieRepresentation, BrokenLaw) as error:
        print(error, file=sys.stderr)
        if arguments.json:
            impossible = getattr(error, "impossible", False)
            common.print_json(
                {"matrices": None, "residual": None, "faithful": False if impossible else "unknown"}
                | {"impossible": impossible, "reason": error.message}
            )
        return NOTHING_FOUND
    if arguments.out:
        write_matrices(arguments.out, theory.generators, matrices, facts)
    if arguments.json:
        common.print_json(facts | {"matrices": matrices.tolist()})
    else:
        print(text, _matrix_text(theory, matrices, arguments.out), sep="\n\n")
    return 0


def _result(arguments: argparse.Namespace) -> tuple[Theory, np.ndarray, dict[str, Any], str]:
    budget = read_budget(arguments)
    found: Representation
    if os.path.isdir(arguments.source):
        _refuse(arguments, "a saved model", "dim", "given", "compact")
        found = describe_representation(*_saved_generators(arguments.source), budget)
        found = replace(found, method=found.method.replace("given", "the model's", 1))
    elif (theory := common.open_source(arguments)).linear:
        _refuse(arguments, "a Lie algebra", "given")
        return _lie_result(theory, arguments)
    elif arguments.given:
        _refuse(arguments, "given matrices", "dim", "compact")
        generators = read_generators(theory, read_matrices(arguments.given))
        require_laws(theory, generators)
        found = describe_representation(theory, generators, budget)
    else:
        _refuse(arguments, "a group or monoid", "compact")
        found = find_representation(theory, arguments.dim, arguments.seed, budget)
    return found.theory, found.matrices, found.facts(), str(found)


def _lie_result(
    theory: Theory, arguments: argparse.Namespace
) -> tuple[Theory, np.ndarray, dict[str, Any], str]:
    budget = read_budget(arguments)
    found = represent_lie(theory, arguments.dim, arguments.seed, arguments.compact, budget)
    dim = found.matrices.shape[-1]
    facts = {"theory": theory.name, "generators": list(theory.generators), "dim": dim}
    facts |= {"method": found.method, "residual": found.residual, "faithful": found.faithful}
    text = (
        f"dimension  {dim}\nmethod     {found.method}\nresidual   {found.residual:.1e}\n"
        f"faithful   {'yes: the matrices are linearly independent' if found.faithful else 'no'}"
    )
    return theory, found.matrices, facts, text


def _saved_generators(folder: str) -> tuple[Theory, np.ndarray]:
    import torch

    from algebra_dsl.compiler import load_model
    from algebra_dsl.laws.generators import GeneratorMatrices

    model = load_model(folder, dtype=torch.float64)
    if not isinstance(model.algebra, GeneratorMatrices) or not model.theory.has_words:
        raise AlgebraError(
            f"the model in {folder} does not give a group's or monoid's generators matrices",
            hint=f"`algebra-dsl explain {folder}` shows what it holds.",
        )
    return model.theory, model.algebra.generator_matrices().detach().numpy()


def _refuse(arguments: argparse.Namespace, subject: str, *flags: str) -> None:
    for flag in flags:
        if getattr(arguments, flag) is not None:
            raise AlgebraError(f"`--{flag}` does not apply to {subject}", hint="Leave it out.")


def _matrix_text(theory: Theory, matrices: np.ndarray, out: Path | None) -> str:
    if out is not None:
        return f"The matrices are in {out}."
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
    return "\n".join(
        f"{name} =\n{rows}" for name, rows in zip(theory.generators, shown, strict=True)
    )
