"""Warnings for presentations that are probably not what was meant."""

from __future__ import annotations

from algebra_dsl.errors import listing
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.printing import format_term

_LONGEST_CHAIN_SHOWN = 80


def likely_slips(engine: Engine) -> list[str]:
    """Each is proved, though it may be intended."""
    theory = engine.theory
    warnings = [_open_chain(law, theory) for law in theory.equational_laws if law.open_chain]
    if theory.kind == "semigroup" or not theory.generators:
        return warnings
    if engine.order() == 1:
        cause = (
            "every generator is the identity"
            if theory.given_by
            else "the laws make every word equal to 1"
        )
        return [*warnings, f"the {theory.kind} is trivial: {cause}"]
    numbered = enumerate(theory.generators, 1)
    trivial = [f"`{name}`" for letter, name in numbered if engine.equal([letter], [])]
    if len(trivial) == 1:
        cause = "it is the identity" if theory.given_by else "the laws make it equal to 1"
        warnings.append(f"the generator {trivial[0]} is trivial: {cause}")
    elif trivial:
        warnings.append(f"the generators {listing(trivial)} are trivial: each is equal to 1")
    return warnings


def _open_chain(law: Law, theory: Theory) -> str:
    sides = dict.fromkeys(side for each in law.equations for side in (each.lhs, each.rhs))
    chain = " = ".join(format_term(side, theory) for side in sides)
    shown = chain if len(chain) <= _LONGEST_CHAIN_SHOWN else law.name
    return (
        f"the chain `{shown}` has no `= 1`: it makes these words equal to each other only. "
        "If they are all the identity, end it with `= 1`"
    )
