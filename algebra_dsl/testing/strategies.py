"""Hypothesis strategies for your own tests. Words are Tietze lists, which shrink to short ones."""

from __future__ import annotations

from random import Random

from hypothesis import strategies as st

from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.laws.collapse import WordPair
from algebra_dsl.laws.words.alphabet import word_theory
from algebra_dsl.laws.words.rewrites import rewrites_of
from algebra_dsl.laws.words.sampling import Walker
from algebra_dsl.symbolic import Answer
from algebra_dsl.symbolic.knowledge import engine_for
from algebra_dsl.theory import Theory


def words(
    theory: Theory | str, *, min_length: int = 0, max_length: int = 16
) -> st.SearchStrategy[list[int]]:
    """A Hypothesis strategy for Tietze lists of `min_length` to `max_length` letters.

    The letters are the generators of `theory` and, in a group, their inverses. A semigroup's words
    are never empty.

    >>> from hypothesis import find, settings
    >>> find(words("Braid(3)"), lambda word: len(word) == 2, settings=settings(database=None))
    [1, 1]
    """
    theory = word_theory(theory)
    min_length = max(require_count("min_length", min_length, 0), theory.kind == "semigroup")
    max_length = require_count("max_length", max_length, min_length)
    return st.lists(st.sampled_from(theory.alphabet), min_size=min_length, max_size=max_length)


def equal_pairs(
    theory: Theory | str, *, max_length: int = 16, max_rewrites: int = 4
) -> st.SearchStrategy[WordPair]:
    """Two words that are equal in the theory, and stay so as they shrink.

    A law stands amid up to `max_length` letters, and the second word is rewritten up to
    `max_rewrites` times in all.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=20, database=None, deadline=None)
    ... @given(equal_pairs("Sym(4)"))
    ... def test_parity(pair):
    ...     assert len(pair[0]) % 2 == len(pair[1]) % 2
    >>> test_parity()
    """
    theory = word_theory(theory)
    contexts = st.lists(
        st.sampled_from(theory.alphabet), max_size=require_count("max_length", max_length, 0)
    )
    further = st.integers(0, require_count("max_rewrites", max_rewrites) - 1)
    rewrites = rewrites_of(theory, Random(0))
    # In a free monoid, padding is the only other way to spell a word.
    rewrites = [rewrite for rewrite in rewrites if not rewrite.pads] or rewrites
    by_law = [
        [each for each in rewrites if each.law == law]
        for law in dict.fromkeys(r.law for r in rewrites)
    ]
    walker = Walker(rewrites, theory.alphabet)

    @st.composite
    def pairs(draw: st.DrawFn) -> WordPair:
        rewrite = draw(st.sampled_from(draw(st.sampled_from(by_law))))
        context = tuple(draw(contexts))
        cut = draw(st.integers(0, len(context)))
        first, second = rewrite.pair(context[:cut], context[cut:])
        chain = walker.walk(second, draw(further), draw(st.randoms(use_true_random=False)))
        return list(first), list(chain.end)

    return pairs()


def distinct_pairs(theory: Theory | str, *, max_length: int = 16) -> st.SearchStrategy[WordPair]:
    """Two words that the symbolic engine proves to differ in `theory`.

    Each has up to `max_length` letters.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=20, database=None, deadline=None)
    ... @given(distinct_pairs("Cyclic(5)"))
    ... def test_faithful(pair):
    ...     assert sum(pair[0]) % 5 != sum(pair[1]) % 5
    >>> test_faithful()
    """
    theory = word_theory(theory)
    engine = engine_for(theory)
    any_word = words(theory, max_length=require_count("max_length", max_length))
    simplest = [1] if theory.kind == "semigroup" else []
    others = ([letter] for letter in theory.alphabet if letter > 0)
    other = next((each for each in others if engine.equal(simplest, each) is Answer.NO), None)
    if other is None:
        raise AlgebraError(f"no generator of {theory.name} is known to differ from the others or 1")

    def made_distinct(first: list[int], second: list[int]) -> WordPair:
        if engine.equal(first, second) is Answer.NO:
            return first, second
        # Nothing is filtered out: in a group, any word differs from itself times `other`.
        start = first[: max_length - 1] if theory.kind == "group" else []
        return start + simplest, start + other

    return st.builds(made_distinct, any_word, any_word)
