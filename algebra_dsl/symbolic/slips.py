"""Warnings for presentations that are probably not what was meant."""

from __future__ import annotations

from algebra_dsl.errors import listing
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.theory.printing import open_chains


def likely_slips(engine: Engine) -> list[str]:
    """Each is proved, though it may be intended."""
    theory = engine.theory
    warnings = [message for _, message in open_chains(theory)]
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
