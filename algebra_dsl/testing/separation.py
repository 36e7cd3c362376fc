"""Whether a function of words tells apart the elements that are known to differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice, product
from random import Random
from typing import Any, Literal

import torch
from networkx import Graph, connected_components
from torch import Tensor

from algebra_dsl.errors import listing
from algebra_dsl.laws.claim import CasesRefused
from algebra_dsl.laws.collapse import Collapse, Separation
from algebra_dsl.laws.words.claim import WordClaim
from algebra_dsl.laws.words.moves import Symmetry
from algebra_dsl.laws.words.rewrites import Pair, Rewrite
from algebra_dsl.laws.words.sampling import random_cases
from algebra_dsl.nn.precision import as_rows, uncertainty, working_dtype
from algebra_dsl.symbolic import Answer
from algebra_dsl.symbolic.knowledge import Distinctions, engine_for
from algebra_dsl.testing.classes import Classes
from algebra_dsl.testing.results import LawResult
from algebra_dsl.testing.rounding.gaps import errors_of
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.words import free_reduce, invert

_MOST_WORDS = 1500
_HIGHEST_POWER = 24
_SAMPLED_PAIRS = 200
_NEIGHBOURS = 3

Places = tuple[int, int]
Measured = Literal["output", "representation", "readout's input"]


def separate_words(
    claim: WordClaim,
    laws: Sequence[LawResult],
    budget: int,
    random: Random,
    measured: Measured = "output",
    symmetries: Sequence[Symmetry] = (),
) -> Separation:
    """Words that `symmetries` relate need not be separated. A trivial representation fails."""
    theory, representation = claim.theory, measured == "representation"
    words = _test_words(claim, min(budget, _MOST_WORDS, 2 * claim.batch_size), random)
    outputs = None
    while outputs is None:
        words = list(filter(claim.subject.takes, words))
        with suppress(CasesRefused):
            outputs = claim.subject(words)
    parts = [part.cpu() for part in outputs]
    elements = Distinctions(theory, words)
    known = Classes(theory, words, symmetries) if symmetries else elements
    threshold = _threshold(claim, laws)

    def gaps(pairs: Sequence[Places]) -> Tensor:
        first, second = torch.tensor(pairs, dtype=torch.int64, device="cpu").reshape(-1, 2).T
        sides = [(part[first], part[second]) for part in parts]
        return errors_of(sides, claim.floors) if len(pairs) else torch.zeros(0, device="cpu")

    sampled = [(random.randrange(len(words)), random.randrange(len(words))) for _ in words]
    apart = gaps(list(known.among(sampled[:_SAMPLED_PAIRS])))
    distances = apart[apart.isfinite()].tolist()

    def verdict(summary: str) -> Separation:
        return Separation(summary, True, None, None, tuple(distances), threshold)

    def collapsed(collapse: Collapse, pair: Pair | None) -> Separation:
        passed = not (representation and collapse == "constant" and pair)
        witness = None if pair is None else (list(pair[0]), list(pair[1]))
        summary = _describe(collapse, pair, theory, measured, symmetries)
        return Separation(summary, passed, collapse, witness, tuple(distances), threshold)

    def first_distinct(pairs: Sequence[Places], known: Any = known) -> Pair | None:
        return next(((words[u], words[v]) for u, v in known.among(pairs)), None)

    # Generators that are near the identity keep every relation within any tolerance.
    slack = max((law.tolerance or 0.0) / 10 for law in laws) if representation else 0.0
    moved = [(at, 0) for at, word in enumerate(words) if len(word) == 1 or not representation]
    if gaps(moved).max() <= max(threshold, slack):
        pair = first_distinct(moved) or first_distinct(moved, elements)
        if pair is None and theory.kind != "semigroup" and engine_for(theory).order() == 1:
            return verdict(f"{theory.name} is trivial, so there is nothing to separate.")
        return collapsed("constant", pair)
    swaps = _swaps(words)
    if _commutes(claim, threshold, random, representation) and (pair := first_distinct(swaps)):
        return collapsed("abelian", _as_kernel_word(pair, claim, threshold))
    candidates = _neighbours(parts, claim.floors)
    close = [candidates[at] for at in (gaps(candidates) <= threshold).nonzero().flatten().tolist()]
    if pair := first_distinct(_against_shortest(close, words)):
        return collapsed(
            "quotient", pair if symmetries else _as_kernel_word(pair, claim, threshold)
        )
    if not distances:
        return verdict(
            f"not tested: no two words with finite outputs are known to differ{_up_to(symmetries)}."
        )
    return verdict(
        f"no collapse among {len(words):,} words. Of {len(distances)} pairs that are known to "
        f"differ{_up_to(symmetries)}, the closest outputs are {min(distances):.2g} apart."
    )


def pair_errors(claim: WordClaim, pairs: Sequence[Pair]) -> Tensor:
    """The relative errors of those pairs that the function takes, without a judgement."""
    taken = [pair for pair in pairs if all(map(claim.subject.takes, pair))]
    batches = (taken[at : at + claim.batch_size] for at in range(0, len(taken), claim.batch_size))
    errors = [errors_of(claim.subject.sides(some), claim.floors) for some in batches]
    return torch.cat(errors) if errors else torch.zeros(0, device="cpu")


def _test_words(claim: WordClaim, budget: int, random: Random) -> list[Letters]:
    """The shortest words, both orders of two generators, powers, and some random words."""
    generators = _generators(claim)
    pairs = list(islice(combinations(generators, 2), budget // 8 + 1))
    bases = [*((letter,) for letter in generators), *pairs][: budget // 150 + 1]
    words = chain(
        [()],
        ((letter,) for letter in generators),
        (word for pair in pairs for word in (pair, pair[::-1])),
        islice(_reduced_words(claim.subject.alphabet), budget),
        (base * power for power in range(2, _HIGHEST_POWER + 1) for base in bases),
        (tuple(random.choices(claim.subject.alphabet, k=8)) for _ in range(budget // 8)),
    )
    return list(dict.fromkeys(words))


def _generators(claim: WordClaim) -> list[int]:
    return [letter for letter in claim.subject.alphabet if letter > 0] or list(
        claim.subject.alphabet
    )


def _reduced_words(alphabet: Letters) -> Iterator[Letters]:
    level: list[Letters] = [()]
    for _ in range(_HIGHEST_POWER):
        longer = []
        for word, letter in product(level, alphabet):
            if word[-1:] != (-letter,):
                longer.append((*word, letter))
                yield longer[-1]
        level = longer


def _threshold(claim: WordClaim, laws: Sequence[LawResult]) -> float:
    """Outputs are the same if they are about as close as those of equal words have been."""
    dtypes = (working_dtype(as_rows(part)) for part in claim.subject(claim.random_words()))
    unit = max(map(uncertainty, dtypes))
    errors = (min(8 * law.error, law.tolerance or 32 * unit) for law in laws if law.passed)
    return max([unit / 2, *errors])


def _swaps(words: Sequence[Letters]) -> list[Places]:
    places = {word: at for at, word in enumerate(words) if len(word) == 2}
    return [
        (at, places[word[::-1]])
        for word, at in places.items()
        if 0 < word[0] < word[1] and word[::-1] in places
    ]


def _commutes(claim: WordClaim, threshold: float, random: Random, representation: bool) -> bool:
    orders = islice(combinations(_generators(claim), 2), 2000)
    swaps = [Rewrite("", pair, pair[::-1]) for pair in orders]
    pairs = [swap.pair((), ()) for swap in swaps]
    if swaps and not representation:
        cases = random_cases(swaps, claim.subject.alphabet, range(1, 7), _SAMPLED_PAIRS, random)
        pairs += [case.pair() for case in cases]
    return bool(pairs) and not (pair_errors(claim, pairs) > threshold).any()


def _neighbours(outputs: Sequence[Tensor], floors: Sequence[float]) -> list[Places]:
    """Pairs of outputs that lie side by side along a random direction, as equal ones must."""
    scaled = zip(outputs, floors, strict=True)
    rows = torch.cat([as_rows(part).double() / (floor or 1) for part, floor in scaled], 1)
    rng = torch.Generator().manual_seed(0)
    direction = torch.randn(rows.shape[1], generator=rng, dtype=rows.dtype, device="cpu")
    finite = (rows.isfinite().any(1) & ~rows.isnan().any(1)).tolist()
    order = [
        at
        for at in (rows.nan_to_num(0, 0, 0) @ direction).argsort(stable=True).tolist()
        if finite[at]
    ]
    return [
        pair for step in range(_NEIGHBOURS) for pair in zip(order, order[step + 1 :], strict=False)
    ]


def _against_shortest(close: Sequence[Places], words: Sequence[Letters]) -> list[Places]:
    """Each word with the shortest that has its output, shortest first."""
    pairs = []
    for component in connected_components(Graph(close)):
        shortest, *others = sorted(component, key=lambda at: (len(words[at]), at))
        pairs += [(other, shortest) for other in others]
    return sorted(pairs, key=lambda pair: (len(words[pair[0]] + words[pair[1]]), pair[1], pair[0]))


def _as_kernel_word(pair: Pair, claim: WordClaim, threshold: float) -> Pair:
    """`u v^-1` and the empty word, if those two are confused as well as `u` and `v`."""
    if claim.theory.kind != "group":
        return pair
    kernel = (free_reduce(invert(pair[1]) + pair[0]), ())
    spelled = set(kernel[0]) <= set(claim.subject.alphabet)
    return kernel if spelled and (pair_errors(claim, [kernel]) <= 8 * threshold).any() else pair


def _describe(
    collapse: Collapse,
    pair: Pair | None,
    theory: Theory,
    measured: Measured,
    symmetries: Sequence[Symmetry],
) -> str:
    phrases = {
        "constant": ("is trivial", "is constant"),
        "abelian": ("has collapsed to an abelian quotient", "is abelian: it ignores letter order"),
        "quotient": (
            "has collapsed to a proper quotient",
            "confuses some classes"
            if symmetries
            else "confuses some elements, as a proper quotient does",
        ),
    }
    finding = f"the {measured} {phrases[collapse][measured != 'representation']}"
    if pair is None:
        return f"{finding}, and whether {theory.name} is trivial is not known."
    u, v = (format_word(word, theory) for word in pair)
    even = _up_to(symmetries) if collapse == "quotient" else ""
    summary = f"{finding}. `{u}` and `{v}` differ in {theory.name}{even}, but get the same output."
    if (
        measured == "readout's input"
        and engine_for(theory).equal(pair[0] + pair[1], ()) is Answer.YES
    ):
        summary += (
            " Traces of orthogonal matrices cannot tell an element from its inverse: for that, "
            "give complex matrices or leave `invariant` out."
        )
    return summary


def _up_to(symmetries: Sequence[Symmetry]) -> str:
    return f" even up to {listing(dict.fromkeys(each.law for each in symmetries))}" * bool(
        symmetries
    )
