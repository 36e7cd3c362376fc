"""Whether a function of words tells apart the elements that are known to differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, product
from random import Random

import torch
from networkx import Graph, connected_components
from torch import Tensor

from algebra_dsl.laws.collapse import Collapse, Separation
from algebra_dsl.laws.knowledge import Distinctions, engine_for
from algebra_dsl.laws.rounding import allowance, epsilon, relative_error
from algebra_dsl.testing.results import LawResult
from algebra_dsl.testing.word_laws.moves import Pair, Rewrite
from algebra_dsl.testing.word_laws.probe import SHORT, Probe
from algebra_dsl.testing.word_laws.sampling import random_cases
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.words import free_reduce, invert

_MOST_WORDS = 1500
_HIGHEST_POWER = 24
_SAMPLED_PAIRS = 200
_NEIGHBOURS = 3

Places = tuple[int, int]


def separate_words(
    probe: Probe, laws: Sequence[LawResult], budget: int, random: Random, representation: bool
) -> Separation:
    """`representation` says that the outputs multiply, and then a trivial one fails."""
    theory = probe.theory
    words = _test_words(theory, min(budget, _MOST_WORDS, 2 * probe.batch), random)
    words = [word for word in words if len(word) <= probe.max_length]
    outputs, known = probe(words), Distinctions(theory, words)
    threshold = _threshold(probe, laws)

    def gaps(pairs: Sequence[Places]) -> Tensor:
        first, second = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
        return relative_error(outputs[first], outputs[second], probe.floor)

    sampled = [(random.randrange(len(words)), random.randrange(len(words))) for _ in words]
    measured = gaps(list(known.among(sampled[:_SAMPLED_PAIRS])))
    distances = measured[measured.isfinite()].tolist()

    def verdict(summary: str, collapse: Collapse | None, pair: Pair | None) -> Separation:
        passed = not (representation and collapse == "constant" and pair)
        witness = None if pair is None else (list(pair[0]), list(pair[1]))
        return Separation(summary, passed, collapse, witness, tuple(distances), threshold)

    def first_distinct(pairs: Sequence[Places]) -> Pair | None:
        return next(((words[u], words[v]) for u, v in known.among(pairs)), None)

    # Generators that are near the identity keep every relation within any tolerance.
    slack = max((law.tolerance or 0.0) / 10 for law in laws) if representation else 0.0
    moved = [(at, 0) for at, word in enumerate(words) if len(word) == 1 or not representation]
    if gaps(moved).max() <= max(threshold, slack):
        pair = first_distinct(moved)
        if pair is None and theory.kind != "semigroup" and engine_for(theory).order() == 1:
            return verdict(
                f"{theory.name} is trivial, so there is nothing to separate.", None, None
            )
        return verdict(_describe("constant", pair, theory, representation), "constant", pair)
    swaps = _swaps(words)
    if _commutes(probe, threshold, random, representation) and (pair := first_distinct(swaps)):
        pair = _as_kernel_word(pair, probe, threshold)
        return verdict(_describe("abelian", pair, theory, representation), "abelian", pair)
    candidates = _neighbours(outputs)
    close = [candidates[at] for at in (gaps(candidates) <= threshold).nonzero().flatten().tolist()]
    if pair := first_distinct(_against_shortest(close, words)):
        pair = _as_kernel_word(pair, probe, threshold)
        return verdict(_describe("quotient", pair, theory, representation), "quotient", pair)
    if not distances:
        return verdict(
            "not tested: no two words with finite outputs are known to differ.", None, None
        )
    summary = (
        f"no collapse among {len(words):,} words. Of {len(distances)} pairs that are known to "
        f"differ, the closest outputs are {min(distances):.2g} apart."
    )
    return verdict(summary, None, None)


def _test_words(theory: Theory, budget: int, random: Random) -> list[Letters]:
    """The shortest words, both orders of two generators, powers, and some random words."""
    generators = range(1, len(theory.generators) + 1)
    pairs = list(islice(combinations(generators, 2), budget // 8 + 1))
    bases = [*((letter,) for letter in generators), *pairs][: budget // 150 + 1]
    return list(
        dict.fromkeys(
            chain(
                [()],
                ((letter,) for letter in generators),
                (word for pair in pairs for word in (pair, pair[::-1])),
                islice(_reduced_words(theory.alphabet), budget),
                (base * power for power in range(2, _HIGHEST_POWER + 1) for base in bases),
                (tuple(random.choices(theory.alphabet, k=8)) for _ in range(budget // 8)),
            )
        )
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


def _threshold(probe: Probe, laws: Sequence[LawResult]) -> float:
    """Outputs are the same if they are about as close as those of equal words have been."""
    rounding = allowance(probe.dtype, SHORT)
    errors = (min(8 * law.error, law.tolerance or rounding) for law in laws if law.passed)
    return max([8 * epsilon(probe.dtype), *errors])


def _swaps(words: Sequence[Letters]) -> list[Places]:
    places = {word: at for at, word in enumerate(words) if len(word) == 2}
    return [
        (at, places[word[::-1]])
        for word, at in places.items()
        if 0 < word[0] < word[1] and word[::-1] in places
    ]


def _commutes(probe: Probe, threshold: float, random: Random, representation: bool) -> bool:
    generators = range(1, len(probe.theory.generators) + 1)
    swaps = [Rewrite("", pair, pair[::-1]) for pair in islice(combinations(generators, 2), 2000)]
    pairs = [swap.pair((), ()) for swap in swaps]
    if swaps and not representation:
        cases = random_cases(swaps, probe.theory.alphabet, range(1, 7), _SAMPLED_PAIRS, random)
        pairs += [case.pair() for case in cases]
    return bool(pairs) and not (probe.compare(pairs).errors > threshold).any()


def _neighbours(outputs: Tensor) -> list[Places]:
    """Pairs of outputs that lie side by side along a random direction, as equal ones must."""
    rows = outputs.reshape(len(outputs), -1).double()
    rng = torch.Generator().manual_seed(0)
    direction = torch.randn(rows.shape[1], generator=rng, dtype=rows.dtype)
    finite = rows.isfinite().all(1).tolist()
    order = [at for at in (rows @ direction).argsort(stable=True).tolist() if finite[at]]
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


def _as_kernel_word(pair: Pair, probe: Probe, threshold: float) -> Pair:
    """`u v^-1` and the empty word, if those two are confused as well as `u` and `v`."""
    if probe.theory.kind != "group":
        return pair
    kernel = (free_reduce(invert(pair[1]) + pair[0]), ())
    return kernel if probe.compare([kernel]).errors <= 8 * threshold else pair


def _describe(collapse: Collapse, pair: Pair | None, theory: Theory, representation: bool) -> str:
    claims = {
        "constant": ("is trivial", "is constant"),
        "abelian": ("has collapsed to an abelian quotient", "is abelian: it ignores letter order"),
        "quotient": ("has collapsed to a proper quotient", "sees only a proper quotient"),
    }
    subject = "the representation" if representation else "the output"
    claim = f"{subject} {claims[collapse][not representation]}"
    if pair is None:
        return f"{claim}, and whether {theory.name} is trivial is not known."
    u, v = (format_word(word, theory) for word in pair)
    return f"{claim}. `{u}` and `{v}` differ in {theory.name}, but get the same output."
