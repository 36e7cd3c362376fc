"""The 512 subsets of nine members, as bit masks, and questions about them."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

import algebra_dsl as ad

MEMBERS = 9
SETS = [frozenset(k for k in range(MEMBERS) if mask >> k & 1) for mask in range(2**MEMBERS)]
LATTICE = ad.theory("DistributiveLattice")
TRUE = ad.interpret(LATTICE, meet=torch.bitwise_and, join=torch.bitwise_or)

_TEST_SEED, _TERMS, _DRAWS = 100, 40, 512


@dataclass(frozen=True)
class Question:
    """A term, with sets for its variables and the sets that result."""

    term: str | ad.Term
    operands: dict[str, Tensor]
    results: Tensor


def split(seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """256 sets for training, 128 for validation and 128 for the test, which no seed changes."""
    order = torch.randperm(len(SETS), generator=torch.Generator().manual_seed(_TEST_SEED))
    others, test = order.split([384, 128])
    shuffled = others[torch.randperm(384, generator=torch.Generator().manual_seed(seed))]
    return shuffled[:256], shuffled[256:], test


def ask(term: str | ad.Term, operands: dict[str, Tensor], sets: Tensor) -> Question:
    """Keeps the rows whose result is one of `sets`, and is not simply one of the operands."""
    results = TRUE.evaluate(term, **operands)
    kept = torch.isin(results, sets) & (torch.stack(list(operands.values())) != results).all(0)
    return Question(term, {name: rows[kept] for name, rows in operands.items()}, results[kept])


def pairs(operation: str, sets: Tensor) -> Question:
    a, b = torch.cartesian_prod(sets, sets).T
    return ask(f"{operation}(a, b)", {"a": a, "b": b}, sets)


def terms(size: int, sets: Tensor, seed: int) -> list[Question]:
    """Random terms of `size` operands. Each asks for a result once, however often it comes up."""
    random, rng, questions = Random(seed), torch.Generator().manual_seed(seed), []
    for _ in range(_TERMS):
        drawn = ad.random_term(LATTICE, size, random)
        rows = {
            x: sets[torch.randint(len(sets), (_DRAWS,), generator=rng)] for x in drawn.variables
        }
        found = ask(drawn.term, rows, sets)
        once = list({result: row for row, result in enumerate(found.results.tolist())}.values())
        if once:
            operands = {name: column[once] for name, column in found.operands.items()}
            questions.append(Question(drawn.term, operands, found.results[once]))
    return questions
