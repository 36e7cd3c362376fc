import re
from pathlib import Path

import torch

import algebra_dsl as ad

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/transport.md").read_text(encoding="utf-8")


def test_the_python_in_the_manual_runs():
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    scope = {}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        exec(code, scope)
    assert scope["result"].shape == (4, 8)


def test_the_models_of_the_manual_and_the_examples_compile():
    blocks = re.findall(r"```\n(model .*?)```", MANUAL, re.DOTALL)
    programs = [ad.parse(text) for text in blocks]
    programs += [
        ad.load(ROOT / f"examples/{name}/model.alg") for name in ("sets", "latent_symmetry")
    ]
    models = [program.compile(name) for program in programs for name in program.model_names]
    assert len(models) == 8
