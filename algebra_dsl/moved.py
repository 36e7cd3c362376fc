"""Modules that a released manual or example imported, and that now live elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "algebra_dsl."

NEW_HOMES = {
    "nn.lie_groups": "nn.lie.groups",
    "nn.lie_points": "nn.lie.points",
    "nn.lie_sequences": "nn.lie.sequences",
    "symbolic.proofs_ranking": "prover.ranking",
    "training.tables": "data.tables",
}


class _Forwards(MetaPathFinder, Loader):
    """Imports the new module under the old name, and only once it is asked for."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        moved = fullname.startswith(_PACKAGE) and fullname.removeprefix(_PACKAGE) in NEW_HOMES
        return ModuleSpec(fullname, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        home = NEW_HOMES[module.__name__.removeprefix(_PACKAGE)]
        sys.modules[module.__name__] = import_module(_PACKAGE + home)


def forward_old_names() -> None:
    sys.meta_path.append(_Forwards())
