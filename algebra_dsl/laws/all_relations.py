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
_RELATIONS_AT_ONCE = 16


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

        relations = (*theory.relations, *other_relations(theory))
        errors = [torch.zeros(1, device="cpu")]
        for start in range(0, len(relations), _RELATIONS_AT_ONCE):
            some = relations[start : start + _RELATIONS_AT_ONCE]
            words = padded([side for each in some for side in (each.lhs, each.rhs)])
            sides = represent(torch.from_numpy(words)).cpu().reshape(len(some), 2, -1)
            errors.append((sides[:, 0] - sides[:, 1]).norm(dim=1) / sides.norm(dim=2).amax(1))
        return float(torch.cat([error.double() for error in errors]).max())

    doubt = f"the laws are not known to define {theory.name}"
    if is_known:
        verdict = Verdict(True, f"{doubt}, but the matrices are proved to represent it")
    else:
        verdict = Verdict(None, f"{doubt}, so matrices that keep them may not represent it")
    return (Property(ALL_RELATIONS, verdict, measure, _LEARNED_TOLERANCE if learns else None),)
