"""Write algebraic laws; get a torch model that keeps them, and a verdict on how well."""

from importlib import import_module
from typing import Any

from algebra_dsl.errors import AlgebraError
from algebra_dsl.moved import forward_old_names
from algebra_dsl.theory import Theory

__version__ = "0.1.0"

forward_old_names()

# Imported on first use, so that symbolic work never waits for torch.
_HOMES = {
    "Program": "program",
    "load": "program",
    "parse": "program",
    "Answer": "symbolic",
    "Budget": "symbolic",
    "Engine": "symbolic",
    "sample": "symbolic",
    "from_sympy": "symbolic",
    "to_sympy": "symbolic",
    "find_representation": "representations",
    "describe_representation": "representations",
    "Representation": "representations",
    "NoRepresentation": "representations",
    "register_algebra": "algebras",
    "Model": "compiler",
    "load_model": "compiler",
    "fit": "training",
    "predict": "training",
    "polish": "training.polish.projection",
    "check": "testing",
    "self_consistency": "testing.term_laws.consistency",
    "html_report": "report",
}

__all__ = ["AlgebraError", "Theory", "theory", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


# This function hides the package of the same name from `ad.theory`; `from` imports still reach it.
def theory(text: str, notation: str | None = None) -> Theory:
    """One theory expression, with the prelude in scope. `notation` may be "gap" or "magma"."""
    from algebra_dsl.syntax import parse_theory

    return parse_theory(text, notation)
