"""What can be proved of a theory without tensors: orders, equality of words, actions."""

from algebra_dsl.symbolic.actions import Action
from algebra_dsl.symbolic.answers import INFINITE, UNKNOWN, Answer
from algebra_dsl.symbolic.budget import Budget
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.symbolic.leaks import count_leaks
from algebra_dsl.symbolic.sampling import Sample, sample
from algebra_dsl.symbolic.sympy_groups import from_sympy, to_sympy

__all__ = [
    "INFINITE",
    "UNKNOWN",
    "Action",
    "Answer",
    "Budget",
    "Engine",
    "Sample",
    "count_leaks",
    "from_sympy",
    "sample",
    "to_sympy",
]
