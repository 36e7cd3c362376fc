"""What `check` costs on large models, in forward passes and in memory. It needs `transformers`.

python -m benchmarks.large_models
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
from typing import Any

import torch
from torch import nn

import algebra_dsl as ad
from benchmarks.own_model import invariant_cnn, seconds

A = ad.actions
CASES = [
    f"{model}-{outcome}" for model in ("bert", "resnet", "cnn") for outcome in ("fails", "passes")
]


def build(name: str, fails: bool) -> tuple[nn.Module, ad.Action, dict[str, Any]]:
    """With random weights, which cost what trained ones do."""
    if name == "cnn":
        return (
            invariant_cnn(),
            A.shifts() if fails else A.turns(flips=True),
            {"input": torch.randn(8, 1, 224, 224)},
        )
    import transformers

    if name == "bert":
        model = transformers.DistilBertModel(transformers.DistilBertConfig())
        mask = (torch.arange(32) < torch.tensor([32, 20, 9, 27])[:, None]).long()
        tokens = {"input_ids": torch.randint(1000, 9000, (4, 32)) * mask, "attention_mask": mask}
        return model, A.causality() if fails else A.padding(), tokens
    settings = transformers.ResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=1000
    )
    resnet = transformers.ResNetForImageClassification(settings)
    return (
        resnet,
        A.turns(flips=True) if fails else A.batching(),
        {"pixel_values": torch.randn(4, 3, 224, 224)},
    )


def measure(case: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    name, outcome = case.split("-")
    model, action, inputs = build(name, outcome == "fails")
    model.eval()
    assert callable(ad.check)  # Its imports are not part of a check.
    with torch.no_grad():
        forward = min(seconds(lambda: model(**inputs)) for _ in range(3))
    memory, reports = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []
    taken = seconds(lambda: reports.append(ad.check(model, action, inputs=inputs)))
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / memory
    print(
        f"{case} ({action.name}): {taken:.1f} s, or {taken / forward:.0f} forward passes; "
        f"{growth:.2f}x the memory; passed={reports[0].passed}, layer={reports[0].layer}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "case", nargs="?", choices=CASES, help="default: each, in a process of its own"
    )
    if chosen := parser.parse_args().case:
        measure(chosen)
    for each in () if chosen else CASES:
        subprocess.run([sys.executable, "-m", __spec__.name, each], check=True)
