"""Notice in training that learned generators collapse, and push back.

Identity matrices satisfy every relation, so the law loss alone favours them.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations, islice
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from algebra_dsl.algebras.matrices import Matrices
from algebra_dsl.compiler import Model
from algebra_dsl.kernels import pad_words
from algebra_dsl.symbolic import Answer, Budget, Engine
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word

_MOST_PAIRS = 32
_SECONDS_PER_QUESTION = 1.0
_MARGIN = 1.0
"""The Frobenius distance from which two matrices cost no penalty."""
_COLLAPSED = 1e-2
"""The Frobenius distance below which two matrices count as one."""

Pairs = list[tuple[Letters, Letters]]


@dataclass(frozen=True)
class _Witnesses:
    """Pairs of words that are proved to differ."""

    from_identity: Pairs
    from_commuting: Pairs


_known: WeakKeyDictionary[Matrices, _Witnesses] = WeakKeyDictionary()


def separation_penalty(model: Model) -> Tensor:
    """A scalar that grows as elements known to differ get close matrices."""
    algebra = model.algebra
    if not isinstance(algebra, Matrices):
        return algebra.anchor.new_zeros(())
    witnesses = _witnesses(algebra)
    distances = _distances(algebra, witnesses.from_identity + witnesses.from_commuting)
    return (_MARGIN - distances).relu().square().sum() / max(1, len(distances))


@torch.no_grad()
def collapse_of(model: Model) -> str | None:
    """How the learned generators have collapsed, or None if they have not."""
    algebra = model.algebra
    if not isinstance(algebra, Matrices):
        return None
    witnesses = _witnesses(algebra)
    kinds = {"trivial": witnesses.from_identity, "abelian": witnesses.from_commuting}
    for kind, pairs in kinds.items():
        if pairs and _distances(algebra, pairs).max() < _COLLAPSED:
            first, second = (format_word(word, model.theory) for word in pairs[0])
            return f"the representation is {kind}: `{first}` and `{second}` get the same matrix"
    return None


def _distances(algebra: Matrices, pairs: Pairs) -> Tensor:
    words = pad_words([u for u, _ in pairs] + [v for _, v in pairs]).to(algebra.anchor.device)
    features = algebra.features(algebra.embed(words))
    return torch.linalg.vector_norm(features[: len(pairs)] - features[len(pairs) :], dim=1)


def _witnesses(algebra: Matrices) -> _Witnesses:
    if algebra not in _known:
        _known[algebra] = _find_witnesses(algebra.theory)
    return _known[algebra]


def _find_witnesses(theory: Theory) -> _Witnesses:
    engine = Engine(theory, Budget(seconds=_SECONDS_PER_QUESTION))

    def proved_distinct(pairs: Pairs) -> Pairs:
        distinct = []
        for pair in pairs:
            answer = engine.equal(*pair)
            if answer is Answer.UNKNOWN:
                break  # Each further question might use up its whole budget too.
            if answer is Answer.NO:
                distinct.append(pair)
        return distinct

    letters = range(1, len(theory.generators) + 1)
    swaps = islice(combinations(letters, 2), _MOST_PAIRS)
    return _Witnesses(
        proved_distinct([((a,), ()) for a in letters[:_MOST_PAIRS]]),
        proved_distinct([((a, b), (b, a)) for a, b in swaps]),
    )
