"""The ledger's line for a group whose laws are not known to define it."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from algebra_dsl.laws.interpretation import Property, Verdict
from algebra_dsl.theory import Theory
from algebra_dsl.theory.theory import ALL_RELATIONS
from algebra_dsl.theory.words import padded

_LEARNED_TOLERANCE = 0.02


def all_relations(
    theory: Theory, represent: Callable[[Tensor], Tensor], is_known: bool, learns: bool
) -> tuple[Property, ...]:
    """`represent` gives the matrices of padded words; `is_known`, that they represent the group."""
    if theory.presented:
        return ()

    @torch.no_grad()
    def measure(rng: torch.Generator) -> float:
        # Only a check should wait for the symbolic engine.
        from algebra_dsl.symbolic.other_relations import other_relations

        errors = [torch.zeros((), device="cpu")]
        for relation in (*theory.relations, *other_relations(theory)):
            sides = represent(torch.from_numpy(padded([relation.lhs, relation.rhs]))).cpu()
            gap = torch.linalg.norm(sides[0] - sides[1])
            errors.append(gap / torch.linalg.norm(sides.flatten(1), dim=1).max())
        return float(torch.stack([error.double() for error in errors]).max())

    doubt = f"the laws are not known to define {theory.name}"
    if is_known:
        verdict = Verdict(True, f"{doubt}, but the matrices are proved to represent it")
    else:
        verdict = Verdict(None, f"{doubt}, so matrices that keep them may not represent it")
    return (Property(ALL_RELATIONS, verdict, measure, _LEARNED_TOLERANCE if learns else None),)
