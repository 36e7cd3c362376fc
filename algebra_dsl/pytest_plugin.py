"""`pytest --alg`: a test for each law of each model, in `.alg` files and in saved folders.

Pytest imports this wherever the package is installed, so all else is imported only when needed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import algebra_dsl as ad

if TYPE_CHECKING:
    from algebra_dsl.compiler import Model
    from algebra_dsl.testing import Report

_MANIFEST = "model.json"
_UNTRAINED = (
    "This law is only regularized, and the model is untrained. Test the folder of the trained "
    'model, and leave out such tests with -m "not untrained".'
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("algebra-dsl").addoption(
        "--alg", action="store_true", help="test every law of .alg files and of saved models"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("alg"):
        line = "untrained: a law of an .alg file that only training can make its model keep"
        config.addinivalue_line("markers", line)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    is_manifest = file_path.name == _MANIFEST
    if not (parent.config.getoption("alg") and (is_manifest or file_path.suffix == ".alg")):
        return None
    folder = file_path.parent
    is_saved = (folder / _MANIFEST).is_file() and any(folder.glob("weights-*.safetensors"))
    is_copy = is_saved and file_path.match(f"source-{'[0-9a-f]' * 16}.alg")
    if is_manifest:
        return SavedModelFile.from_parent(parent, path=file_path) if is_saved else None
    return None if is_copy else SourceFile.from_parent(parent, path=file_path)


class SourceFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        try:
            program = ad.load(self.path)
        except ad.AlgebraError as error:
            yield ErrorItem.from_parent(self, name="parse", error=error)
            return
        for name in program.model_names:
            yield _model_node(self, name, partial(program.compile, name))


class SavedModelFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        yield _model_node(self, "load", partial(ad.load_model, self.path.parent))


def _model_node(
    file: pytest.File, name: str, build: Callable[[], Model]
) -> ModelCollector | ErrorItem:
    try:
        model = build()
    except ad.AlgebraError as error:
        return ErrorItem.from_parent(file, name=name, error=error)
    return ModelCollector.from_parent(file, name=model.name, model=model.eval())


class ModelCollector(pytest.Collector):
    """The laws of one model, which share one check."""

    def __init__(self, *, model: Model, **options: Any) -> None:
        super().__init__(**options)
        self.model = model

    def collect(self) -> Iterator[pytest.Item]:
        for entry in self.model.ledger.values():
            item = LawItem.from_parent(self, name=entry.name)
            if entry.status == "regularized" and isinstance(self.parent, SourceFile):
                item.add_marker("untrained")
            yield item
        if not self.model.ledger:
            yield LawItem.from_parent(self, name="check")

    @cached_property
    def outcome(self) -> Report | ad.AlgebraError:
        try:
            return ad.check(self.model)
        except ad.AlgebraError as error:
            return error


class LawItem(pytest.Item):
    parent: ModelCollector

    def runtest(self) -> None:
        report = self.parent.outcome
        if isinstance(report, ad.AlgebraError):
            pytest.fail(str(report), pytrace=False)
        ledger = self.parent.model.ledger
        broken = {law.name for law in report.laws if not law.passed}
        # A collapse or a NaN weight belongs to no law, and makes it worthless that any is kept.
        is_collapsed = report.separation is not None and not report.separation.passed
        if self.name in broken or is_collapsed or report.faults or broken - ledger.keys():
            note = f"\n\n{_UNTRAINED}" if self.get_closest_marker("untrained") else ""
            pytest.fail(f"{report}{note}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int | None, str]:
        is_source = isinstance(self.parent.parent, SourceFile)
        line = self.parent.model.spec.span.line - 1 if is_source else 0
        return self.path, line, f"{self.parent.name}: {self.name}"


class ErrorItem(pytest.Item):
    """A failing test and not an error of collection, which would stop all other tests."""

    def __init__(self, *, error: ad.AlgebraError, **options: Any) -> None:
        super().__init__(**options)
        self.error = error

    def runtest(self) -> None:
        pytest.fail(str(self.error), pytrace=False)

    def reportinfo(self) -> tuple[Path, int | None, str]:
        return self.path, 0, f"{self.path.name}: {self.name}"
