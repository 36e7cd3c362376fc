"""`algebra-dsl inspect`: how a theory was read, and what can be proved of it."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from typing import Any

from algebra_dsl.cli import common
from algebra_dsl.cli.budgets import add_budget, read_budget
from algebra_dsl.errors import listing
from algebra_dsl.symbolic import UNKNOWN, Budget, Engine
from algebra_dsl.symbolic.rings.engine import RingEngine
from algebra_dsl.symbolic.slips import likely_slips
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.printing import format_statements, format_word

_MOST_LINES = 60
_MOST_BASIS_WORDS, _SHOWN_WORDS = 10_000, 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_source(parser)
    add_budget(parser)
    common.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    theory, budget = common.open_source(arguments), read_budget(arguments)
    if not arguments.json:
        # Shown before the search, which Ctrl-C may end.
        print(_shortened(str(theory)), flush=True)
    facts = _facts(Engine(theory, budget)) if theory.has_words else {}
    if theory.kind == "ring":
        facts = _ring_facts(RingEngine(theory, budget))
    if arguments.json:
        unknown: dict[str, Any] = {"order": UNKNOWN, "abelian_invariants": None, "warnings": []}
        common.print_json(_reading(theory) | unknown | facts)
    elif theory.kind == "ring":
        print("", *_ring_lines(facts, budget), sep="\n", flush=True)
    elif facts and theory.generators:
        print("", *_lines(facts, theory, budget), sep="\n", flush=True)
    for warning in facts.get("warnings", ()):
        print(f"warning: {warning}.", file=sys.stderr)
    return 0


def _reading(theory: Theory) -> dict[str, Any]:
    return {
        "name": theory.name,
        "kind": theory.kind,
        "sorts": [str(sort) for sort in theory.sorts],
        "operations": [
            {"name": operation.name, "arity": operation.arity, "symbol": operation.symbol}
            for operation in theory.operations
        ],
        "generators": theory.generators,
        "discrete_generators": theory.discrete_count,
        "presented": theory.presented,
        "laws": [
            {
                "name": law.name,
                "variables": [variable.name for variable in law.variables],
                "equations": format_statements(law, theory) if isinstance(law, Law) else [],
                "clauses": [] if isinstance(law, Law) else format_statements(law, theory),
            }
            for law in theory.laws
        ],
        "relations": [(relation.lhs, relation.rhs) for relation in theory.relations],
    }


def _facts(engine: Engine) -> dict[str, Any]:
    names = engine.theory.generators
    return {
        "order": engine.order(),
        "order_reason": engine.order_reason(),
        "abelian_invariants": engine.abelian_invariants(),
        "word_problem": engine.word_method(),
        "direct_factors": [[names[k - 1] for k in part] for part, _ in engine.direct_factors()],
        "warnings": likely_slips(engine),
    }


def _ring_facts(engine: RingEngine) -> dict[str, Any]:
    obstacle, dimension = engine.obstacle(), engine.dimension()
    is_listed = isinstance(dimension, int) and dimension <= _MOST_BASIS_WORDS
    basis = engine.basis(_MOST_BASIS_WORDS if is_listed else _SHOWN_WORDS + 1)
    words = None if basis is None else [format_word(word, engine.theory) for word in basis]
    return {
        "dimension": dimension,
        "dimension_reason": engine.order_reason(),
        "basis": words if is_listed else None,
        "basis_start": words and words[:_SHOWN_WORDS],
        "warnings": [f"no matrices represent it, since {obstacle}"] if obstacle else [],
    }


def _ring_lines(facts: dict[str, Any], budget: Budget) -> list[str]:
    rows = {"dimension": f"{facts['dimension']} ({facts['dimension_reason'] or _spent(budget)})"}
    if words := facts["basis_start"]:
        rows["basis"] = ", ".join(words) + ", ..." * (len(words) != facts["dimension"])
    return [f"{name + ':':20}{value}" for name, value in rows.items()]


def _spent(budget: Budget) -> str:
    return f"within {budget.seconds:g} s and {budget.megabytes:g} MB; see --seconds, --megabytes"


def _lines(facts: dict[str, Any], theory: Theory, budget: Budget) -> list[str]:
    universal = "" if theory.kind == "group" else " (of the universal group)"
    rows = {
        "order": f"{facts['order']} ({facts['order_reason'] or _spent(budget)})",
        "abelian invariants": _invariants(facts["abelian_invariants"]) + universal,
        "word problem": f"decided by {facts['word_problem']}"
        if facts["word_problem"]
        else "no general method found so far; two given words may still be decided",
    }
    if theory.given_by:
        rows["relations"] = (
            "the laws above define the group (verified)"
            if theory.presented
            else "the laws above hold, but are not known to define the group"
        )
    if len(facts["direct_factors"]) > 1:
        factors = (f"<{listing(part).replace(' and ', ', ')}>" for part in facts["direct_factors"])
        rows["direct factors"] = listing(factors)
    return [f"{name + ':':20}{value}" for name, value in rows.items()]


def _invariants(invariants: list[int] | None) -> str:
    if invariants is None:
        return UNKNOWN
    cycles = Counter(f"Z/{order}" if order else "Z" for order in invariants)
    powers = (
        name if count == 1 else f"{name if name == 'Z' else f'({name})'}^{count}"
        for name, count in cycles.items()
    )
    return f"{invariants}, that is {' x '.join(powers) or 'the trivial group'}"


def _shortened(text: str) -> str:
    lines = text.splitlines()
    if len(lines) > _MOST_LINES:
        half = _MOST_LINES // 2
        lines[half:-half] = [f"  # ... {len(lines) - 2 * half} more lines; --json has them all"]
    return "\n".join(lines)
