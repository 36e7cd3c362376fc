"""Terms, words, sorts, laws and theories, as plain immutable data."""

from algebra_dsl.theory.laws import AnyLaw, Clause, Comparison, Equation, HornLaw, Law
from algebra_dsl.theory.signature import ELEMENT, REAL, Extent, Operation, Parameter, Sort
from algebra_dsl.theory.terms import (
    Apply,
    Calculation,
    Combination,
    Generator,
    Numeral,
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
    "REAL",
    "AnyLaw",
    "Apply",
    "Calculation",
    "Clause",
    "Combination",
    "Comparison",
    "Equation",
    "Extent",
    "Generator",
    "HornLaw",
    "Law",
    "Letters",
    "Numeral",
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
