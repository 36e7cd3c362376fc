"""`algebra-dsl explain`: the ledger, the shapes and the parameter counts."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from algebra_dsl.cli import common

if TYPE_CHECKING:
    from algebra_dsl.compiler import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    model = common.open_model(arguments)
    facts = _facts(model)
    if arguments.json:
        common.print_json(facts)
        return 0
    counts = facts["parameters"]
    print(f"model {model.name} of {model.theory.name}\n\n{model.ledger}\n")
    if model.arguments:
        print("arguments   " + ", ".join(f"{name}={x}" for name, x in model.arguments.items()))
    print(f"algebra     {facts['algebra']['name']}")
    for key, value in facts["algebra"].items():
        if key != "name":
            print(f"  {key}: {value}")
    print(f"shapes      {model.feature_size} features -> {model.out_size} outputs")
    print(f"task        {facts['task'] or 'none'}")
    print(
        f"parameters  {counts['total']:,}: {counts['algebra']:,} in the algebra, "
        f"{counts['readout']:,} in the readout"
    )
    return 0


def _facts(model: Model) -> dict[str, Any]:
    from algebra_dsl.compiler.description import describe_algebra

    parts = {"algebra": model.algebra, "readout": model.readout, "total": model}
    return {
        "model": model.name,
        "theory": model.theory.name,
        "arguments": model.arguments,
        "laws": [entry.to_json() for entry in model.ledger.values()],
        "algebra": {"name": model.spec.algebra.name, **describe_algebra(model)},
        "features": model.feature_size,
        "outputs": model.out_size,
        "task": model.task and model.task.kind,
        "parameters": {
            name: sum(weights.numel() for weights in part.parameters())
            for name, part in parts.items()
        },
    }
