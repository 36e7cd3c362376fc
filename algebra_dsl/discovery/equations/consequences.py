"""Which equations follow from others. This only shortens a list; it makes no law true."""

from __future__ import annotations

from typing import Any

import z3

from algebra_dsl.theory import Apply, Equation, Term, Theory, Variable
from algebra_dsl.theory.terms import children, variables_of

_EFFORT = 60_000
"""In z3's own steps, so that a busy machine gives the same list."""


class Axioms:
    """Equations that are assumed, of operations about which nothing else is known."""

    def __init__(self, theory: Theory) -> None:
        self._context = z3.Context()
        self._sort = z3.DeclareSort("Element", self._context)
        self._functions = {
            each.name: z3.Function(f"f{place}", *[self._sort] * (each.arity + 1))
            for place, each in enumerate(theory.operations)
        }
        self._assumed: dict[Equation, Any] = {}
        self._expressions: dict[Term, Any] = {}

    def assume(self, equation: Equation) -> None:
        sides = (equation.lhs, equation.rhs)
        names = {name for side in sides for name in variables_of(side)}
        formula = self._expression(equation.lhs) == self._expression(equation.rhs)
        # An instance is made wherever a side that has all the variables occurs.
        triggers = [
            self._expression(side)
            for side in sides
            if children(side) and set(variables_of(side)) == names
        ]
        bound = [self._expression(Variable(name)) for name in sorted(names)]
        self._assumed[equation] = z3.ForAll(bound, formula, patterns=triggers) if bound else formula

    def withdraw(self, equation: Equation) -> None:
        del self._assumed[equation]

    def imply(self, equation: Equation) -> bool:
        """False means only that no short proof was found."""
        solver = z3.SimpleSolver(ctx=self._context)
        solver.set(rlimit=_EFFORT, mbqi=False, auto_config=False)
        solver.add(*self._assumed.values())
        solver.add(self._expression(equation.lhs) != self._expression(equation.rhs))
        return solver.check() == z3.unsat

    def _expression(self, term: Term) -> Any:
        if term not in self._expressions:
            if isinstance(term, Apply):
                found = self._functions[term.operation](*map(self._expression, term.arguments))
            else:
                assert isinstance(term, Variable)
                found = z3.Const(f"v{term.name}", self._sort)
            self._expressions[term] = found
        return self._expressions[term]
