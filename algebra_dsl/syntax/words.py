"""Read words in bulk. The usual spellings are looked up piece by piece, without the parser."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

from algebra_dsl.errors import AlgebraError, Source, Span, listing
from algebra_dsl.limits import MAX_EXPANDED_LETTERS, MAX_EXPONENT, MAX_WORD_CELLS
from algebra_dsl.syntax.expand.terms import NO_CYCLE, could_be_cycle
from algebra_dsl.syntax.foreign.knot_codes import NO_BRAID, knot_code
from algebra_dsl.syntax.parse.spelling import IDENTITY_NAMES, plain_name, spellings
from algebra_dsl.syntax.reading import parse_term
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.names import member_name
from algebra_dsl.theory.realisations import Factors, Permutations
from algebra_dsl.theory.words import invert, on_strands, strand_count

if TYPE_CHECKING:
    import numpy as np

Word = str | Sequence[int] | Sequence[str]

_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_INTEGER = re.compile(r"\s*[-+−–]?[0-9]{1,18}\s*")
_EMPTY = re.compile(r"1|∅|<identity \.\.\.>|(Id|One)\(\w+\)")
_NUMBERS = re.compile(r"[-+−–0-9,;\s]+")
_DOTTED = re.compile(r"-?[^\W\d][\w']*(?:\.-?[^\W\d][\w']*)+")
_ON_STRANDS = re.compile(r"(?:BR\s*)?[\[({]\s*([0-9]{1,9})\s*,\s*([\[({][^][(){}]*[\])}])\s*[\])}]")
_FACTOR = re.compile(
    r"(?P<run>\\[A-Za-z]+[0-9_]*|[A-Za-zα-ωΑ-Ω][A-Za-zα-ωΑ-Ω0-9₀-₉'_]*(?<!_))"
    r"(?:(?:\[(?=[0-9]+\])|_\{(?=[0-9]+\}))(?P<index>[1-9][0-9]{0,8})[\]}])?"
    r"(?P<power>(?:\^|\*\*)(?:[-−]?[0-9]{1,7}|\{[-−]?[0-9]{1,7}\}|\([-−]?[0-9]{1,7}\))|⁻?[⁰¹²³⁴-⁹]{1,7})?"
    r"(?:[*·](?=.))?"
)
_EXPONENT = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--", "^*{}()")
_MINUS = str.maketrans("−–", "--")
_MOST_REMEMBERED = 64
_LONG_WORD = 10_000
_FEWER = "Read them in smaller batches, or leave out the longest."


class WordError(AlgebraError):
    """A fault in word number `row`, counted from 0."""

    def __init__(
        self, message: str, span: Span | None = None, hint: str | None = None, row: int = 0
    ) -> None:
        super().__init__(message, span, hint)
        self.row = row


class _UnusualError(Exception):
    """The word needs the parser, if only to say what is wrong with it."""


class _Remembered(dict[str, Any]):
    """The results of `read`, by its argument."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read = read

    def __missing__(self, text: str) -> Any:
        result = self._read(text)
        if isinstance(result, tuple) and len(result) > max(len(text), _MOST_REMEMBERED):
            raise _UnusualError  # A high power: the parser counts the letters before making them.
        if len(text) <= _MOST_REMEMBERED:
            self[text] = result
        return result


class _WordReader:
    def __init__(self, theory: Theory) -> None:
        if not theory.reads_words:
            raise AlgebraError(f"{theory.name} has no words: {theory.no_words()}")
        self._theory = theory
        self._letters = frozenset((0, *theory.alphabet))
        self._spellings = spellings(theory.generators, theory.kind == "group")
        self._named = {name: place for place, name in enumerate(theory.generators, 1)}
        self._are_characters = all(len(name) == 1 for name in theory.generators)
        self._operations = {operation.name for operation in theory.operations}
        self._minus_inverts = theory.kind == "group" and all(
            operation.symbol != "-" for operation in theory.operations
        )
        self._number = _Remembered(self._read_number).__getitem__
        self._piece = _Remembered(self._read_piece).__getitem__
        self.saw_unbracketed_list = False
        self.saw_one = False
        self.cycles: list[bool] = []
        """In a group of permutations, whether each list in round brackets could be a cycle."""

    def read(self, word: Word) -> Sequence[int]:
        if not isinstance(word, str):
            letters = self._integers(word)
        elif self._theory.quotes_letters and '"' not in word:
            letters = self._symbols(word.strip())
        else:
            letters = self._text(word.strip())
        if "0" in self._named and isinstance(word, str | list) and 0 in letters:
            hint = 'Give the word as a text, `"0110"`, or as a list of names, `["0", "1"]`.'
            raise AlgebraError("0 is ambiguous: padding, or the letter `0`", hint=hint)
        if len(letters) > MAX_EXPANDED_LETTERS:
            raise AlgebraError(
                f"the word has more letters than the limit of {MAX_EXPANDED_LETTERS:,}"
            )
        if self._theory.kind == "semigroup" and not any(letters):
            raise AlgebraError(f"the word is empty, and {self._theory.name} has no identity")
        return letters

    def refuse_cycles(self) -> None:
        """One list that can't be a cycle shows that those read with it are Tietze lists too."""
        if self.cycles and all(self.cycles):
            message = f"`(1, 2)` may be a cycle in {self._theory.name}, so it is not a word"
            raise WordError(message, hint=NO_CYCLE)

    def _text(self, text: str) -> Sequence[int]:
        try:
            if text[:1] == "[" and text[-1] == "]":
                return list(map(self._number, text[1:-1].split(",")))
            pieces = _starred_pieces(text) if "*" in text else text.split()
            if "." in text and _DOTTED.fullmatch(text):
                pieces = text.split(".")
            if len(text) > _LONG_WORD:
                return self._long_word(pieces)
            return list(chain.from_iterable(map(self._piece, pieces)))
        except _UnusualError:
            return self._unusual(text)

    def _symbols(self, text: str) -> Sequence[int]:
        """Over letters such as `0` or `(`, a text means those letters before any notation."""
        pieces = list("".join(text.split())) if self._are_characters else text.split()
        if all(map(self._named.__contains__, pieces)):
            return list(map(self._named.__getitem__, pieces))
        if text[0] == "[" and _NUMBERS.fullmatch(text[1:-1] or " ") and "[" not in self._named:
            return self._text(text)
        if not self._are_characters and "*" in text and any(map(str.isalpha, text)):
            with suppress(AlgebraError):
                return self._text(text)
        return [letter for piece in text.split() for letter in self._token(piece)]

    def _token(self, token: str) -> Letters:
        """One of the names that make up a word, or a power of one."""
        if token in self._named:
            return (self._named[token],)
        with suppress(_UnusualError):
            if token:
                return tuple(self._piece(token))
        if self._are_characters:
            token = next((each for each in token if each not in self._named), token)
        raise self._spellings.unknown(token, self._theory.name)

    def _long_word(self, pieces: list[str]) -> Sequence[int]:
        """One odd piece must not send a million letters to the parser."""
        letters: list[int] = []
        for piece in pieces:
            try:
                letters += self._piece(piece)
            except _UnusualError:
                if piece != "1" and not _FACTOR.fullmatch(piece):
                    raise
                letters += self._parsed(piece) if piece != "1" else ()
            if len(letters) > MAX_EXPANDED_LETTERS:
                break
        return letters

    def _unusual(self, text: str) -> Sequence[int]:
        if stated := _ON_STRANDS.fullmatch(text):
            return self._on_strands(int(stated[1]), self._unusual(f"[{stated[2][1:-1]}]"))
        inside = text[1:-1] if _CLOSERS.get(text[0]) == text[-1] else text
        if _EMPTY.fullmatch(text) or not inside.strip():
            self.saw_one |= text == "1"
            return ()
        if _NUMBERS.fullmatch(inside):
            entries = inside.replace(";", ",").strip().removesuffix(",")
            numbers = entries.split(",") if "," in entries else entries.split()
            if all(map(_INTEGER.fullmatch, numbers)):
                self.saw_unbracketed_list |= inside is text
                letters = [int(number.translate(_MINUS)) for number in numbers]
                if text[0] == "(" and _permutes(self._theory):
                    self.cycles.append(could_be_cycle(letters))
                    if self.cycles[-1] and not self._letters.issuperset(letters):
                        raise AlgebraError(f"`{text[:40]}` is a cycle, not a word", hint=NO_CYCLE)
                return self._integers(letters)
        return self._parsed(text)

    def _on_strands(self, strands: int, letters: Sequence[int]) -> Letters:
        """A braid word after its number of strands, as in `BR[3, {1, -2}]` or `(3, [1, -2])`."""
        theory, least = self._theory, strand_count(letters)
        most = len(theory.generators) + 1
        if strands < least:
            raise AlgebraError(f"this word needs {least} strands, but {strands} are stated")
        if strands > most:
            raise AlgebraError(
                f"{strands} strands are stated, and {theory.name} has generators for {most}",
                hint=f"Use a theory with more, such as Braid({strands}).",
            )
        if strands > least and theory.kind != "group":
            raise AlgebraError(f"{theory.name} is not a group, so a word cannot have idle strands")
        return on_strands(letters, strands)

    def _parsed(self, text: str) -> Letters:
        try:
            return self._theory.letters(parse_term(text, self._theory))
        except AlgebraError as error:
            span = error.span and Span(Source("<word>", text), error.span.start, error.span.end)
            raise AlgebraError(error.message, span, error.hint) from None

    def _read_number(self, text: str) -> int:
        if _INTEGER.fullmatch(text) and (letter := int(text.translate(_MINUS))) in self._letters:
            return letter
        raise _UnusualError

    def _read_piece(self, text: str) -> Letters:
        """The letters of text without spaces, such as `s1^-1*s2` or `σ₁σ₂⁻¹`."""
        if text[:1] in ("-", "−") and self._minus_inverts and text[1:] in self._spellings.letters:
            return (-self._spellings.letters[text[1:]],)  # As in the puzzle moves `u.-v.u`.
        letters: list[int] = []
        place = 0
        while place < len(text) and len(letters) <= MAX_EXPANDED_LETTERS:
            factor = _FACTOR.match(text, place)
            if factor is None:
                raise _UnusualError
            letters += (
                self._read_factor(factor) if place == 0 else self._piece(factor[0].rstrip("*·"))
            )
            place = factor.end()
        return tuple(letters)

    def _read_factor(self, factor: re.Match[str]) -> Letters:
        name = plain_name(factor["run"])
        if factor["index"]:
            name = member_name(name, [int(factor["index"])])
        if name not in self._theory.generators and (
            name in IDENTITY_NAMES or name in self._operations
        ):
            raise _UnusualError
        try:
            run = self._spellings.split(name)
        except AlgebraError:
            raise _UnusualError from None
        exponent = int((factor["power"] or "1").translate(_EXPONENT))
        if (
            not run
            or not 0 < abs(exponent) <= MAX_EXPONENT
            or (exponent < 0 and not self._spellings.inverses)
        ):
            raise _UnusualError
        return run[:-1] + (run[-1:] if exponent > 0 else invert(run[-1:])) * abs(exponent)

    def _integers(self, word: Any) -> Sequence[int]:
        if hasattr(word, "tolist"):
            word = word.tolist()
        if not isinstance(word, list | tuple | range):
            raise AlgebraError(
                f"a word is a text or a list of integers, not {type(word).__name__}",
                hint='A batch of one word is `["a b"]` or `[[1, 2]]`.',
            )
        if len(word) == 2 and type(word[0]) is int and isinstance(word[1], list | tuple):
            return self._on_strands(word[0], self._integers(list(map(_as_integer, word[1]))))
        if word and all(isinstance(each, str) for each in word):
            return [letter for token in word for letter in self._token(str(token))]
        letters = word if set(map(type, word)) <= {int} else list(map(_as_integer, word))
        if not self._letters.issuperset(letters):
            if code := knot_code(letters):
                raise AlgebraError(f"this is the {code} code of a knot, not a word", hint=NO_BRAID)
            raise self._bad_letter(
                next(letter for letter in letters if letter not in self._letters)
            )
        return letters

    def _bad_letter(self, letter: int) -> AlgebraError:
        theory = self._theory
        if -letter in self._letters:
            return AlgebraError(
                f"the letter {letter} is an inverse, and {theory.name} has no inverses"
            )
        numbered = (f"{place} for `{name}`" for place, name in enumerate(theory.generators, 1))
        shown = letter if abs(letter) < 10**18 else "given"
        return AlgebraError(
            f"the letter {shown} is not a generator of {theory.name}",
            hint=f"{theory.name} has {listing(numbered) or 'no generators'}.",
        )


def _permutes(theory: Theory) -> bool:
    given = theory.given_by or theory.acts_by
    factors = given.theories if isinstance(given, Factors) else theory.factors
    return isinstance(given, Permutations) or any(map(_permutes, factors))


def _refuse_knot_codes(letters: list[int], lengths: list[int], sample: Word) -> None:
    """A short word may be such a code by chance, but a whole column is not."""
    ends = accumulate(lengths)
    codes = (knot_code(letters[end - n : end]) for n, end in zip(lengths, ends, strict=True) if n)
    code = next(codes, None)
    is_numbers = not any(isinstance(each, str) and each[:1].isalpha() for each in sample)
    if code and is_numbers and all(other == code for other in codes):
        is_long_text = code == "DT" and isinstance(sample, str) and len(letters) > 3
        if is_long_text or sum(map(bool, lengths)) > 1:
            raise WordError(f"these are {code} codes of knots, not words", hint=NO_BRAID)


def _starred_pieces(text: str) -> list[str]:
    tight = text.replace(" * ", "*")
    factors = tight.split("*")
    return factors if all(factors) and " " not in tight else tight.split()


def _as_integer(letter: Any) -> int:
    number = letter.tolist() if hasattr(letter, "tolist") else letter
    if type(number) is not int:
        raise AlgebraError(f"the letters of a Tietze list are integers, not {letter!r:.40}")
    return number


def read_word(word: Word, theory: Theory) -> Letters:
    """The Tietze letters of a word in any notation, without padding."""
    reader = _WordReader(theory)
    letters = tuple(filter(None, reader.read(word)))
    reader.refuse_cycles()
    return letters


def read_words(words: Iterable[Word], theory: Theory) -> np.ndarray:
    """Words in any notation as Tietze letters: generator k is k, and its inverse is -k.

    Args:
        words: texts such as `"s1 s2^-1"`, or lists of letters or names. A 0 keeps its place.
        theory: the group or monoid whose generators they name.

    Returns:
        An int64 array `[batch, longest]`, padded with 0.

    >>> read_words(["s1 s2^-1", "s2.-s1.s2", [2], ""], ad.theory("Braid(3)")).tolist()
    [[1, -2, 0], [2, -1, 2], [2, 0, 0], [0, 0, 0]]
    """
    return pad_letters(*read_letters(words, theory))


def read_letters(words: Iterable[Word], theory: Theory) -> tuple[np.ndarray, np.ndarray]:
    """The letters of all the words in a row, and how many each word has."""
    import numpy as np  # A third of the start-up time of commands that read no words.

    if isinstance(words, str) or not isinstance(words, Iterable):
        raise AlgebraError("expected a list of words", hint='A batch of one word is `["a b"]`.')
    reader = _WordReader(theory)
    letters: list[int] = []
    lengths: list[int] = []
    try:
        for word in words:
            row = reader.read(word)
            if reader.saw_unbracketed_list and reader.saw_one:
                raise AlgebraError(
                    "among lists without brackets, `1` is ambiguous: the identity, or `[1]`",
                    hint="Put every Tietze list in brackets, as `[1, -2]`.",
                )
            if len(letters) + len(row) > MAX_WORD_CELLS:
                raise AlgebraError(
                    f"the words have more than {MAX_WORD_CELLS:,} letters in all", hint=_FEWER
                )
            letters += row
            lengths.append(len(row))
    except AlgebraError as error:
        raise WordError(error.message, error.span, error.hint, row=len(lengths)) from None
    reader.refuse_cycles()
    if letters and not theory.quotes_letters:
        _refuse_knot_codes(letters, lengths, word)
    return np.array(letters, dtype=np.int64), np.array(lengths, dtype=np.int64)


def pad_letters(letters: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """What `read_letters` gives, as one row for each word."""
    import numpy as np

    longest = int(lengths.max(initial=0))
    if longest * len(lengths) > MAX_WORD_CELLS:
        message = f"padded to {longest:,} letters, the batch is past {MAX_WORD_CELLS:,} in all"
        raise WordError(message, hint=_FEWER, row=int(lengths.argmax()))
    words = np.zeros((len(lengths), longest), dtype=np.int64)
    words[np.arange(longest) < lengths[:, None]] = letters
    return words
