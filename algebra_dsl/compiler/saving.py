"""A saved model is a folder: `model.json`, the weights as safetensors, and the source.

The weights and the source are named by their content, and `model.json`, which names them, is
replaced last and in one step. So the folder always holds one whole model, the old or the new.
"""

from __future__ import annotations

import hashlib
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from algebra_dsl.algebras.defaults import EarlierDefaults
from algebra_dsl.algebras.shared.word_algebra import WordAlgebra
from algebra_dsl.compiler import format1
from algebra_dsl.compiler.compile import build_model
from algebra_dsl.compiler.encoding import decode, encode
from algebra_dsl.compiler.ledger import demanded_exact
from algebra_dsl.compiler.model import Model, Origin, TrainingRecord
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.outputs import write_atomically
from algebra_dsl.theory.models import ModelSpec

FORMAT = 2
MANIFEST = "model.json"
DTYPES = {name: getattr(torch, name) for name in ("float32", "float64", "bfloat16", "float16")}

_ADDED_SINCE = {"train": {"optimizer": "adamw"}}
"""By call, the arguments that some models of this format predate, with what those models did."""
_CONTENT_FILE = re.compile(r"weights-[0-9a-f]{16}\.safetensors|source-[0-9a-f]{16}\.alg")


def save_model(model: Model, folder: str | PathLike[str]) -> None:
    folder = Path(folder)
    tensors = {
        key: tensor.detach().to("cpu", copy=True).contiguous()
        for key, tensor in model.state_dict().items()
    }
    weights = safetensors.torch.save(tensors)
    source = model.spec.span.source.text.encode()
    weights_name, source_name = _weights_name(weights), f"source-{_digest(source)}.alg"
    origin = model.origin
    blocks, sources = encode(tuple(origin.models.values()))
    manifest = {
        "format": FORMAT,
        "model": model.name,
        "dtype": str(model.algebra.anchor.dtype).removeprefix("torch."),
        "weights": weights_name,
        "seed": origin.seed,
        "arguments": model.arguments,  # For readers; the blocks hold them too.
        "defaults": origin.defaults,
        "record": asdict(model.record),
        "notes": origin.notes,
        "blocks": blocks,
        "sources": sources,
    }
    # One line for each key, since indenting a theory's terms would triple its size.
    lines = (f' "{key}": {json.dumps(x, ensure_ascii=False)}' for key, x in manifest.items())
    text = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / weights_name, weights)
        write_atomically(folder / source_name, source)
        write_atomically(folder / MANIFEST, text)
        for path in folder.iterdir():
            if _CONTENT_FILE.fullmatch(path.name) and path.name not in (weights_name, source_name):
                path.unlink()
    except OSError as error:
        raise AlgebraError(
            f"cannot save the model to {folder}: {error.strerror or error}",
            hint="A model that was saved there before is still whole.",
        ) from error


def load_model(
    folder: str | PathLike[str],
    *,
    bind: Mapping[str, Any] | None = None,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> Model:
    """Open a model that `model.save` or `algebra-dsl train` wrote. It is in eval mode.

    Args:
        folder: where it was saved.
        bind: the Python objects that its block names, as for `compile`.
        device, dtype: by default the CPU, and the dtype that it was saved in.

    >>> ad.parse("model M of Sym(3) { algebra representation() }").compile().save("saved")
    >>> load_model("saved").represent(["s1 s2"]).shape
    torch.Size([1, 2, 2])
    """
    folder = Path(folder)
    if not (folder / MANIFEST).is_file():
        cause = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder"
        raise AlgebraError(
            f"{folder} {cause}, so it is not a saved model",
            hint="Give the folder that `train --out` or `model.save` wrote.",
        )
    try:
        with cpu_by_default() as default_device:
            model = _restore(folder, bind)
    except AlgebraError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else str(error)
        raise _damaged(folder, cause) from error
    return model.to(device=default_device if device is None else device, dtype=dtype).eval()


def _restore(folder: Path, bind: Mapping[str, Any] | None) -> Model:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["format"] > FORMAT:
        raise AlgebraError(
            f"{folder} has format {manifest['format']}, newer than this release's {FORMAT}",
            hint="Upgrade algebra_dsl to open it.",
        )
    if not _CONTENT_FILE.fullmatch(manifest["weights"]):
        raise _damaged(folder, f"{MANIFEST} names no weights file")
    weights = (folder / manifest["weights"]).read_bytes()
    if _weights_name(weights) != manifest["weights"]:
        raise _damaged(folder, f"{manifest['weights']} does not match its checksum")
    origin, earlier = (format1.read_origin if manifest["format"] == 1 else _read_origin)(manifest)
    # What was demanded when the model was compiled must not keep it from opening.
    lenient = {name: _without_exact(spec) for name, spec in origin.models.items()}
    model = build_model(replace(origin, models=lenient), bind, earlier)
    as_written = {name: origin.models[name] for name in model.origin.models}
    model.origin = replace(origin, models=as_written)
    model.to(DTYPES[manifest["dtype"]]).load_state_dict(safetensors.torch.load(weights))
    model.record = record = TrainingRecord(**manifest["record"])
    if not isinstance(record.metrics, dict) or len(record.classes or ()) > model.out_size:
        raise _damaged(folder, f"the record in {MANIFEST} does not fit the model")
    for name, reason in _downgraded(model, as_written[model.name]).items():
        message = f"`{name}` was exact when {folder} was saved, but it is not: {reason}"
        warnings.warn(f"{message}. The model is otherwise unchanged.", stacklevel=3)
    return model


def _read_origin(manifest: Mapping[str, Any]) -> tuple[Origin, EarlierDefaults]:
    models = {spec.name: spec for spec in decode(manifest["blocks"], manifest["sources"])}
    seed, notes, defaults = manifest["seed"], manifest["notes"], manifest["defaults"]
    origin = Origin(manifest["model"], models, seed, notes, defaults)
    return origin, lambda call: _ADDED_SINCE.get(call.name, {})


def _without_exact(spec: ModelSpec) -> ModelSpec:
    return replace(spec, demands=tuple(each for each in spec.demands if each.verb != "exact"))


def _downgraded(model: Model, as_written: ModelSpec) -> dict[str, str]:
    """The laws that an earlier release called exact by a test that depended on scale, and why."""
    demanded = (model.ledger[name] for name in demanded_exact(as_written, model.ledger))
    found = {entry.name: entry.reason for entry in demanded if entry.status != "exact"}
    inexact = {name for name, entry in model.ledger.items() if entry.status != "exact"}
    for part in model.modules():
        if isinstance(part, GeneratorMatrices) and inexact and _claims_relations(part):
            verdicts = ((law.name, part.verdict_on(law)) for law in part.theory.laws)
            found |= {name: each.reason for name, each in verdicts if each.holds is False}
    return found


def _claims_relations(algebra: GeneratorMatrices) -> bool:
    return algebra.pinned or (isinstance(algebra, WordAlgebra) and algebra.solves_relations)


def _damaged(folder: Path, cause: str) -> AlgebraError:
    return AlgebraError(
        f"the saved model in {folder} is damaged: {cause}",
        hint="Restore the folder from a copy, or train again.",
    )


def _weights_name(weights: bytes) -> str:
    return f"weights-{_digest(weights)}.safetensors"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
