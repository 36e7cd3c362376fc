"""What is public is declared, documented, and all that the examples need."""

import ast
import doctest
import inspect
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

import algebra_dsl as ad

ROOT = Path(__file__).parents[1]
PACKAGES = [ad, ad.nn, ad.testing, ad.algebras, ad.data, ad.actions]
PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in PACKAGES
    for name in package.__all__
}
CALLS = {
    value: name
    for name, value in PUBLIC.items()
    if inspect.isfunction(value) or inspect.isclass(value)
}


def test_dir_shows_the_api_and_nothing_else():
    assert {"load", "fit", "check", "theory", "nn", "testing"} <= set(dir(ad))
    assert [name for name in dir(ad) if not name.startswith("__")] == sorted(ad.__all__)
    assert ad.theory("Sym(3)").kind == "group"


@pytest.mark.parametrize("value", CALLS, ids=CALLS.values())
def test_a_public_call_has_an_example_that_runs(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = vars(sys.modules[value.__module__]) | {"ad": ad, "torch": torch}
    tests = doctest.DocTestFinder().find(value, globs=scope)
    assert any(test.examples for test in tests), "the docstring needs an example"
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert not any(runner.run(test).failed for test in tests)


def test_a_public_function_explains_every_argument():
    unexplained = [
        f"{name}: {argument}"
        for value, name in CALLS.items()
        if inspect.isfunction(value)
        for argument in inspect.signature(value).parameters
        if argument not in (value.__doc__ or "").split(">>>")[0]
    ]
    assert unexplained == []


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_the_examples_import_only_what_is_public():
    private = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in ROOT.glob("examples/**/*.py")
        for name in imported_names(path)
        if name.startswith("algebra_dsl.") and name not in PUBLIC
    ]
    assert private == []


def test_symbolic_work_never_imports_torch():
    script = (
        "import sys, algebra_dsl as ad; dir(ad); theory = ad.theory('Sym(4)');"
        "ad.Engine(theory).order(); ad.sample(theory, 3, 4); ad.find_representation(theory);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_every_package_is_shipped():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    folders = (path.parent for path in ROOT.glob("algebra_dsl/**/__init__.py"))
    present = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    assert set(settings["tool"]["setuptools"]["packages"]) == present | {"algebra_dsl.grammars"}
