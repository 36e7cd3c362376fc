"""Property-test any torch model against any presentation, and catch collapse."""

from algebra_dsl.laws.collapse import Separation
from algebra_dsl.testing.action_laws.equivariance import check_equivariance
from algebra_dsl.testing.action_laws.point_clouds import check_point_equivariance
from algebra_dsl.testing.assertions import assert_equivariant, assert_invariant, assert_laws
from algebra_dsl.testing.checks import check
from algebra_dsl.testing.results import Counterexample, GrowthPoint, LawResult, Report
from algebra_dsl.testing.word_laws.adapters import adapt
from algebra_dsl.testing.word_laws.strategies import distinct_pairs, equal_pairs, words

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
    "equal_pairs",
    "words",
]
