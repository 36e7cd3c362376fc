"""Algebras interpret a theory in tensors. These names are what a new algebra is written with."""

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra, Property, Verdict
from algebra_dsl.algebras.table import Context, register_algebra

__all__ = ["Algebra", "Arguments", "Context", "Property", "Verdict", "register_algebra"]
