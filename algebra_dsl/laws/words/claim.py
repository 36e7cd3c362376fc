"""`WordClaim`: a function gives the same output to words that a move connects."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.laws.claim import Batch, Claim, Description, Progress, Role, Scales, Sides
from algebra_dsl.laws.words.calls import SHORT, WordCalls
from algebra_dsl.laws.words.conditioning import Conditioning
from algebra_dsl.laws.words.moves import Case, Move, Symmetry
from algebra_dsl.laws.words.rewrites import Pair, Rewrite
from algebra_dsl.laws.words.sampling import Walker, cases_on, random_cases
from algebra_dsl.nn.precision import magnitude
from algebra_dsl.symbolic.knowledge import element_words
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

PAIRS = 20_000
LONGEST_CONTEXT = 128

_SHARES = {1: 1, 2: 3, 4: 12, 8: 32, 16: 28, 32: 16, 64: 6, 128: 2}
"""How the pairs are divided among the bands of context length, each named by its longest."""
_LENGTHS = 4
_CASES_FOR_RATES = 200
"""For each law that has failed, in each further band; more if many pairs are asked for."""
_ENTRIES_PER_BATCH = 2_000_000
_PAIRS_PER_BATCH = 4096
_CHAINS_EXPANDED = 4
_LONGEST_SPELLED = 24
_LONGEST_DISSECTED = 16
_MOST_NEIGHBOURS = 4096
_OVERFLOWS_TESTED = 3


class WordCases(list[Any]):
    """Each is a `Case`, or in a screen a `RewriteChain`."""

    def take(self, rows: Sequence[int]) -> WordCases:
        return WordCases(self[row] for row in rows)


class WordClaim(Claim[WordCases]):
    """Each move, a rewrite by a law or a symmetry, is applied amid other letters.

    Args:
        words: `[batch, length]`, padded: the letters to apply the moves amid in training.
        alone: laws that are judged without other letters. That suits a product of matrices, where
            those can magnify the error of a relation but add none of their own.
        is_product: whether the outputs are known to come from a product of matrices.
    """

    subject: WordCalls
    ranks_cases = True

    def __init__(
        self,
        subject: WordCalls,
        theory: Theory,
        moves: Sequence[Move],
        words: np.ndarray | None = None,
        alone: Collection[str] = (),
        is_product: bool = False,
    ) -> None:
        self.subject, self.theory, self.moves = subject, theory, moves
        self.laws = list(dict.fromkeys(move.law for move in moves))
        self.unspelled: Sequence[str] = ()
        """Laws of the theory that the function's letters cannot state."""
        self.warnings: list[str] = []
        self.matrices: WordClaim | None = None
        """The claim of the matrices from which the outputs are read, if those are known."""
        self._words, self._alone, self._is_product = words, alone, is_product
        self._aligners = {move.align for move in moves if isinstance(move, Symmetry) and move.align}
        self._overflow: str | None = None

    def sides(self, cases: WordCases) -> Sides:
        pairs = list(map(self.pair, cases))
        if self.subject.per_position and self.subject.subject.trains:
            # Every position from the rewrite on is a case of its own, and costs nothing more.
            after = [len(case.right) * isinstance(case.move, Rewrite) + 1 for case in cases]
            return self.subject.last_positions(pairs, after)
        return self.subject.sides(pairs)

    def pair(self, case: Any) -> Pair:
        pair = case.pair()
        if self._aligners and not isinstance(getattr(case, "move", None), Symmetry):
            for align in self._aligners:
                pair = align(pair)
        return pair

    def draw(self, rng: torch.Generator | None) -> WordCases:
        """One move at a random place in each word, which is cut so as not to outgrow the batch."""
        random = Random(int(torch.randint(2**62, (), generator=rng, device="cpu")))
        words = np.array(self.random_words()) if self._words is None else self._words
        lengths = ((words != 0)[:, ::-1].cumsum(1) > 0).sum(1).tolist()
        # Each law is drawn equally often, however many moves it has.
        sizes = Counter(move.law for move in self.moves)
        chances = [1 / sizes[move.law] for move in self.moves]
        cases = WordCases()
        moves = random.choices(self.moves, chances, k=len(words))
        for word, length, move in zip(words.tolist(), lengths, moves, strict=True):
            kept = tuple(word[: min(length, max(len(word) - move.size, 1))])
            cut = int(random.random() * (len(kept) + 1))
            cases.append(Case(move, kept[:cut], kept[cut:]))
        return self.applicable(cases) if self._has_symmetries else cases

    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        """Each move alone, then amid more and more letters."""
        count, longest = PAIRS if count is None else count, self.subject.max_length
        longest = LONGEST_CONTEXT if math.isinf(longest) else int(longest)
        # A finite table can be wrong in one entry, which only a visit to every element will find.
        most = count // len(self.moves) * (not self._is_product)
        prefixes = element_words(self.theory, self.subject.alphabet, most, longest) or []
        given = [] if self._words is None else self.draw(torch.Generator().manual_seed(0))
        yield from self._split([Case(move) for move in self.moves], Role.COUNTED, 0)
        for lengths, share in _bands(longest, count):
            yield from self._band(lengths, share, random, progress)
            moves = self._open_moves(progress)
            cases = [Case(move, u) for u in prefixes if len(u) in lengths for move in moves]
            yield from self._split(cases, Role.COUNTED, lengths[-1])
        yield from self._split([c for c in given if c.law not in self._alone], Role.EXTRA)

    def choose(self, chooser: Chooser, given: WordCases | None) -> WordCases:
        alphabet = self.subject.alphabet
        judged = [move for move in self._by_rank if move.law not in self._alone] or self._by_rank
        if given is None:
            move, context = chooser.one_of(judged, judged[0]), alphabet[:1] * 3
            # Long runs of a few letters, which random words never hold.
            left, right = (
                chooser.sequence(alphabet, context) * chooser.awkward([1, 2, 16]) for _ in range(2)
            )
            return WordCases([Case(move, left, right)])
        (case,) = given
        before, after = (chooser.number(len(part), len(part)) for part in (case.left, case.right))
        left, right, move = case.left, case.right, case.move
        if len(left + right) <= _LONGEST_SPELLED and set(left + right) <= set(alphabet):
            move = chooser.one_of([each for each in self._by_rank if each.law == move.law], move)
            left, right = chooser.sequence(alphabet, left), chooser.sequence(alphabet, right)
        return WordCases([Case(move, left[max(len(left) - before, 0) :], right[:after])])

    def neighbours(self, case: WordCases) -> WordCases | None:
        """A fault that a subword or a length sets off may show best under another move."""
        size = case[0].size()
        if not self.length(case) or size > 2 * LONGEST_CONTEXT:
            return None  # Every move has been tried alone.
        word = max((tuple(filter(None, each)) for each in case[0].pair()), key=len)
        moves = [each for each in self._by_rank if each.law not in self._alone and each.size < size]
        cuts = range(len(word) + 1)
        if len(word) > _LONGEST_DISSECTED:
            simplest = [each for each in moves if each.law == case[0].law][:2]
            near = (
                c
                for k in cuts
                for m in simplest
                for c in (Case(m, word[:k]), Case(m, (), word[k:]))
            )
        else:
            pieces = {w[a:b] for w in case[0].pair() for b in range(len(w) + 1) for a in range(b)}
            by_length = sorted(pieces, key=lambda piece: (len(piece), piece))
            near = (found for piece in by_length for m in moves for found in cases_on(piece, m))
        tried, rank = islice(near, 8 * _MOST_NEIGHBOURS), case[0].rank()
        smaller = (found for found in tried if found.size() <= size and found.rank() < rank)
        return WordCases(islice(dict.fromkeys(smaller), min(_MOST_NEIGHBOURS, self.batch_size)))

    def scales(self, cases: WordCases) -> Scales:
        return Scales(self.floors, are_solved=self._is_product)

    def describe(self, case: WordCases, part: int) -> Description:
        (u, v), move = self.pair(case[0]), case[0].move
        return Description(
            move.describe(self.theory),
            (format_word(u, self.theory), format_word(v, self.theory)),
            (list(u), list(v)),
            part=list(self.subject.shapes)[part],
            in_theory=isinstance(move, Rewrite),
        )

    def laws_of(self, cases: WordCases) -> Mapping[str, Sequence[int]]:
        rows = defaultdict(list)
        for row, case in enumerate(cases):
            rows[case.law].append(row)
        return rows

    def applicable(self, cases: WordCases) -> WordCases:
        calls = self.subject
        letters = {0, *calls.alphabet}
        has_all = len(letters) > len(self.theory.alphabet)
        if has_all and calls.pads and math.isinf(calls.max_length):
            return cases
        return WordCases(
            case
            for case in cases
            if all(calls.takes(w) and (has_all or letters.issuperset(w)) for w in self.pair(case))
        )

    def joined(self, singles: Sequence[WordCases]) -> Sequence[WordCases]:
        return [batch.cases for batch in self._split([*chain(*singles)], Role.EXTRA)]

    def rank(self, case: WordCases) -> Any:
        return case[0].rank()

    def length(self, case: WordCases) -> int:
        return len(case[0].left) + len(case[0].right)

    def telling_length(self, law: str) -> float:
        return 0 if law in self._alone else SHORT

    def overflowed(self, cases: WordCases, part: int) -> Sequence[int]:
        """A few of the long words are taken for all."""
        long = [row for row in range(len(cases)) if self.length(cases.take([row])) > SHORT]
        pairs = [cases[row].pair() for row in sorted(long, key=lambda row: cases[row].size())]
        conditioning = self._conditioning(part, lambda outputs: outputs)
        if not pairs or not all(map(conditioning.overflows, pairs[:_OVERFLOWS_TESTED])):
            return ()
        self._overflow = (
            "The outputs grow until they overflow on some long words. Those were not held against "
            "any law."
        )
        return long

    def rounding_bound(
        self, case: WordCases, part: int, counts: Callable[[Tensor], Tensor]
    ) -> float:
        return self._conditioning(part, counts).rounding(self.pair(case[0]))

    def untested(self) -> Sequence[str]:
        return self.unspelled

    def notes(self) -> Sequence[str]:
        return [note for note in (*self.warnings, self.subject.refusal, self._overflow) if note]

    @cached_property
    def short_outputs(self) -> list[Tensor]:
        """Each part, for the empty word if there is one and for single letters."""
        calls = self.subject
        return calls([*([()] * calls.pads), *((letter,) for letter in calls.alphabet[:64])])

    @cached_property
    def floors(self) -> list[float]:
        return [float(magnitude(part).mean()) for part in self.short_outputs]

    @cached_property
    def batch_size(self) -> int:
        entries = sum(part[0].numel() for part in self.short_outputs)
        return max(1, min(_PAIRS_PER_BATCH, _ENTRIES_PER_BATCH // (2 * entries)))

    def random_words(self) -> list[Letters]:
        random, length = Random(0), int(min(4, self.subject.max_length))
        count = min(64, 2 * self.batch_size)
        return [tuple(random.choices(self.subject.alphabet, k=length)) for _ in range(count)]

    @cached_property
    def _by_rank(self) -> list[Move]:
        return sorted(self.moves, key=lambda move: Case(move).rank())

    @property
    def _has_symmetries(self) -> bool:
        return isinstance(self.moves[-1], Symmetry)

    def _conditioning(self, part: int, counts: Callable[[Tensor], Tensor]) -> Conditioning:
        source = self.matrices or self
        return Conditioning(source.subject, source.short_outputs, self.short_outputs, part, counts)

    def _open_moves(self, progress: Progress) -> list[Move]:
        return [m for m in self.moves if progress.is_open(m.law) and m.law not in self._alone]

    def _band(
        self, lengths: range, count: int, random: Random, progress: Progress
    ) -> Iterator[Batch]:
        calls, band = self.subject, lengths[-1]

        def sample(moves: Sequence[Move], lengths: Sequence[int], count: int) -> list[Case]:
            return random_cases(moves, calls.alphabet, lengths, count, random, calls.max_length)

        open_laws = {move.law for move in self._open_moves(progress)}
        settled = [move for move in self.moves if move.law not in open_laws]
        if settled and count and lengths[0] < calls.max_length:
            few = max(count // 8, _CASES_FOR_RATES * len({move.law for move in settled}))
            cases = sample(settled, [band], min(count, few))
            yield from self._split([c for c in cases if c.law in self._alone], Role.SHOWN, band)
            yield from self._split(
                [c for c in cases if c.law not in self._alone], Role.COUNTED, band
            )
        while count > 0 and lengths[0] < calls.max_length and (moves := self._open_moves(progress)):
            size = min(count, self.batch_size * 2)
            chains = size // 2 if band >= SHORT else 0
            # Few lengths mean few calls; the chains pass through all the others.
            some = random.sample(lengths, min(len(lengths), _LENGTHS))
            yield from self._split(sample(moves, some, size - chains), Role.COUNTED, band)
            yield from self._chains(lengths, chains, random, progress)
            count -= size

    def _chains(
        self, lengths: range, count: int, random: Random, progress: Progress
    ) -> Iterator[Batch]:
        """A chain tests many places at once. One whose ends differ is taken apart into steps."""
        rewrites = [move for move in self._open_moves(progress) if isinstance(move, Rewrite)]
        if not count or not rewrites:
            return
        walker = Walker(rewrites, self.subject.alphabet, self.subject.max_length)
        chains = [each for each in walker.chains(lengths, count, random) if each.steps]
        if any(rewrite.pads for rewrite in rewrites):
            chains = [each.rounded_up(SHORT, self.subject.max_length) for each in chains]
        yield Batch(WordCases(chains), Role.SCREEN)
        steps = [case for (each,) in progress.suspects[:_CHAINS_EXPANDED] for case in each.cases()]
        yield from self._split(steps, Role.EXTRA)

    def _split(self, cases: list[Case], role: Role, length: int | None = None) -> Iterator[Batch]:
        for start in range(0, len(cases), self.batch_size):
            yield Batch(WordCases(cases[start : start + self.batch_size]), role, length)


def _bands(longest: int, pairs: int) -> Iterator[tuple[range, int]]:
    """Each band's context lengths, and its number of pairs."""
    tops = [min(2**power, longest) for power in range((longest - 1).bit_length() + 1)]
    shares = [_SHARES.get(1 << (top - 1).bit_length(), 256 / top) for top in tops]
    for below, top, share in zip([0, *tops], tops, shares, strict=False):
        yield range(below + 1, top + 1), math.ceil(pairs * share / sum(shares))
