"""What can be proved of a theory without tensors: orders, equality of words, actions."""

from algebra_dsl.symbolic.actions import Action
from algebra_dsl.symbolic.answers import INFINITE, UNKNOWN, Answer
from algebra_dsl.symbolic.budget import Budget
from algebra_dsl.symbolic.engine import Engine

__all__ = ["INFINITE", "UNKNOWN", "Action", "Answer", "Budget", "Engine"]
