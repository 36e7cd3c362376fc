"""Property-test any torch model against any presentation, and catch collapse."""

from algebra_dsl.laws.collapse import Separation
from algebra_dsl.laws.words.adapters import adapt
from algebra_dsl.testing.assertions import assert_equivariant, assert_invariant, assert_laws
from algebra_dsl.testing.checks import check
from algebra_dsl.testing.equivariance import check_equivariance, check_point_equivariance
from algebra_dsl.testing.results import Counterexample, GrowthPoint, LawResult, Report
from algebra_dsl.testing.strategies import distinct_pairs, equal_pairs, words
from algebra_dsl.testing.tensor_strategies import elements, graphs, tensors

__all__ = [
    "Counterexample",
    "GrowthPoint",
    "LawResult",
    "Report",
    "Separation",
    "adapt",
    "assert_equivariant",
    "assert_invariant",
    "assert_laws",
    "check",
    "check_equivariance",
    "check_point_equivariance",
    "distinct_pairs",
    "elements",
    "equal_pairs",
    "graphs",
    "tensors",
    "words",
]
