"""Terms, words, sorts, laws and theories, as plain immutable data."""

from algebra_dsl.theory.laws import Equation, Law
from algebra_dsl.theory.signature import ELEMENT, Extent, Operation, Parameter, Sort
from algebra_dsl.theory.terms import (
    Apply,
    Combination,
    Generator,
    Power,
    Product,
    Term,
    Variable,
)
from algebra_dsl.theory.theory import BRACKET, Theory
from algebra_dsl.theory.words import Letters, Relation

__all__ = [
    "BRACKET",
    "ELEMENT",
    "Apply",
    "Combination",
    "Equation",
    "Extent",
    "Generator",
    "Law",
    "Letters",
    "Operation",
    "Parameter",
    "Power",
    "Product",
    "Relation",
    "Sort",
    "Term",
    "Theory",
    "Variable",
]
