"""Open a model of format 1, which holds its source but neither its theory nor its defaults."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from algebra_dsl.algebras import Arguments
from algebra_dsl.algebras.defaults import EarlierDefaults
from algebra_dsl.compiler.model import Origin
from algebra_dsl.syntax import Document
from algebra_dsl.theory.models import Call, ModelSpec

_DEMAND = {"weight": 1.0, "every": 1, "tolerance": None, "regularized_tolerance": 0.02}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "matrices": {
        "channels": 1, "hidden": (), "activation": "linear", "orthogonal": False, "scale": 0.5,
    },
    "representation": {"dim": None, "compact": None},
    "rotations": {"frequencies": "learned", "period": (20,)},
    "directional": {"channels": 1},
    "local": {"dim": None},
    "learned": {"channels": None},
    "networks": {"hidden": (256,), "activation": "silu", "symmetric": False},
    "transport": {"flow": "coupling"},
    "coupling": {
        "layers": 2, "hidden": None, "fewest_units": 32, "activation": "silu", "affine": False,
        "linear": True, "scale": True,
    },
    "convolution": {
        "channels": (32, 32), "features": 0, "neighbours": 16, "samples": 4, "hidden": 32,
        "basis": None, "largest_basis": 16, "lift": None, "pool": "mean", "mirrored": False,
    },
    "equivariant": {"hidden": (48, 48, 48), "bound": None},
    "conjugation": {"powers": None, "fewest_powers": 8},
    "linear": {"hidden": (), "bias": True, "activation": "relu"},
    "mlp": {"hidden": (128,), "bias": True, "activation": "relu"},
    "regression": {"loss": "smooth_l1"},
    "classification": {"loss": "cross_entropy"},
    "exact": _DEMAND,
    "regularize": _DEMAND,
    "check": _DEMAND,
    "train": {
        "epochs": 50, "batch": 128, "rate": 0.01, "validation": 0.1, "weight_decay": 0.0,
        "clip": 0.0, "patience": 0, "separation": 0.0, "restarts": 0, "goal": None, "polish": None,
        "steps": 0, "optimizer": "adamw",
    },
}  # fmt: skip
_OF_SEQUENCES = {"lift": "position", "pool": "max"}
_TRAINING_OF_EQUIVARIANT = {"steps": 1_200, "batch": 64, "weight_decay": 0.05, "clip": 1.0}


def read_origin(manifest: Mapping[str, Any]) -> tuple[Origin, EarlierDefaults]:
    """The source is expanded again, against the installed prelude."""
    models, name = Document.from_bundle(manifest["sources"]).visible_models, manifest["model"]
    origin = Origin(name, dict(models), manifest["seed"], manifest["notes"])
    return origin, partial(_defaults_of, models[name])


def _defaults_of(spec: ModelSpec, call: Call) -> Mapping[str, Any]:
    defaults = _DEFAULTS.get(call.name, {})
    if call.name == "train" and spec.algebra.name == "equivariant":
        return defaults | _TRAINING_OF_EQUIVARIANT
    if call.name == "convolution":
        names = "base channels features neighbours window lift samples basis hidden pool"
        return defaults | (_OF_SEQUENCES if "window" in Arguments(call, *names.split()) else {})
    return defaults
