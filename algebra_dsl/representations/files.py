"""Matrices in files: JSON, and NumPy's formats without pickle."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.outputs import write_atomically
from algebra_dsl.representations.evaluation import Floats

SUFFIXES = (".json", ".npy", ".npz")


def file_format(path: str | PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise AlgebraError(
            f"cannot tell the format of {path}", hint=f"End its name in {listing(SUFFIXES, 'or')}."
        )
    return suffix


def write_matrices(
    path: str | PathLike[str],
    names: Sequence[str],
    matrices: Floats,
    facts: Mapping[str, Any],
    discrete: Floats | None = None,
) -> None:
    """A Lie group's `discrete` generators are one more array of a `.npz` file."""
    arrays = dict(zip(names, matrices, strict=True))
    if discrete is not None and len(discrete):
        arrays["discrete"] = discrete
    content = io.BytesIO()
    match file_format(path):
        case ".json":
            strict = {key: None if value == math.inf else value for key, value in facts.items()}
            content.write(json.dumps(strict | {"matrices": matrices.tolist()}).encode() + b"\n")
        case ".npy":
            np.save(content, matrices)
        case ".npz":
            # `np.savez` takes names as keywords, and a generator may be called `file`.
            with ZipFile(content, "w") as archive:
                for name, matrix in arrays.items():
                    with archive.open(f"{name}.npy", "w") as member:
                        np.save(member, matrix)
    try:
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise AlgebraError(f"cannot write {path}: {error.strerror or error}") from error


def read_matrices(path: str | PathLike[str]) -> Any:
    """What `write_matrices` wrote, or any list of matrices or mapping from generator names."""
    suffix = file_format(path)
    try:
        content = Path(path).read_bytes()
        if suffix == ".json":
            value = json.loads(content)
            return value.get("matrices", value) if isinstance(value, dict) else value
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise AlgebraError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, BadZipFile, RecursionError) as error:
        cause = f": {error}" if suffix == ".json" else ""
        raise AlgebraError(f"{path} is not a {suffix} file of numbers{cause}") from error
