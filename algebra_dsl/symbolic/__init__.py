"""What can be proved of a theory without tensors: orders, equality of words, actions."""

from algebra_dsl.answers import INFINITE, UNKNOWN, Answer
from algebra_dsl.budget import Budget
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.symbolic.sampling.leaks import count_leaks
from algebra_dsl.symbolic.sampling.samples import Sample, sample
from algebra_dsl.symbolic.sympy_groups import from_sympy, to_sympy

__all__ = [
    "INFINITE",
    "UNKNOWN",
    "Answer",
    "Budget",
    "Engine",
    "PointMaps",
    "Sample",
    "count_leaks",
    "from_sympy",
    "sample",
    "to_sympy",
]
