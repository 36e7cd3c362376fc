"""Algebras interpret a theory in tensors. These names are what a new algebra is written with."""

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.registry import Context, register_algebra
from algebra_dsl.algebras.shared.pinning import LearnedWords
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.laws.interpretation import Property, Verdict

__all__ = [
    "Algebra",
    "Arguments",
    "Context",
    "GeneratorMatrices",
    "LearnedWords",
    "Property",
    "Verdict",
    "register_algebra",
]
