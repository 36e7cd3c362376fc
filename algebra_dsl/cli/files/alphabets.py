"""A table of words that comes without a theory: its letters are read from the words themselves."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from algebra_dsl.cli.files.examples import read_label_column
from algebra_dsl.data.cells import Cells, read_word_cells
from algebra_dsl.data.records import Request, folded
from algebra_dsl.data.tables import WORD, Rows, open_table
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_FINITE_GENERATORS
from algebra_dsl.program import theory as read_theory
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.training.ragged import Ragged
from algebra_dsl.training.targets import ExampleError

_NAME = re.compile(r"[^\W\d_][^\W⁰¹²³⁴-⁹]*'*")
_NUMBERS = re.compile(r"\[[-\d, ]*\]")
_INVERSE = re.compile(r"(?:\^|\*\*)[({]?[-−]|⁻")


def find_words(
    path: Path, request: Request, inputs: Sequence[str], targets: Sequence[str]
) -> tuple[Theory, list[Letters], list[Any]] | None:
    """What `read_labelled_words` gives; or None if the input is not one column of words."""
    if len(inputs) > 1 or not path.is_file():  # A pipe could not be read again for its numbers.
        return None
    with ExitStack() as stack:
        try:
            table = stack.enter_context(open_table(path, request))
        except AlgebraError:  # Spaces may part its cells. If not, reading numbers meets the same.
            return None
        others = [name for name in table.names if folded(name) not in map(folded, targets)]
        names = inputs or ([WORD] if table.has(WORD) else others)
        if len(names) != 1 or not all(map(table.has, [*names, *targets])):
            return None
        rows, source, target = table.all_rows(), table.column(names[0]), table.column(targets[0])
        texts, labels = (rows.cells[:, at].tolist() for at in (source, target))
        has_names = _holds_words(texts, labels)
        if not (has_names or _holds_symbols(texts, is_named=folded(names[0]) == WORD)):
            return None
        if len(targets) > 1:
            raise AlgebraError("words take one column of labels", hint="Name one `--target`.")
        return read_labelled_words(rows, source, target, has_names)


def _holds_words(texts: Sequence[str], labels: Sequence[str]) -> bool:
    """Lists of one length with a number for each are rows of numbers, and not lists of letters."""
    if all(map(_NUMBERS.fullmatch, texts)):
        is_numbered = all(re.fullmatch(r"[-+\d.,eE]+", label) for label in labels)
        return len({text.count(",") for text in texts}) > 1 or not is_numbered
    return sum(bool(_NAME.match(text)) for text in texts) > len(texts) / 2


def _holds_symbols(texts: Sequence[str], is_named: bool) -> bool:
    """Words such as `0110` or `(())`, which would be taken for numbers or be refused."""
    if all(re.fullmatch(r"\[[-+\d.,eE ]+\]", text) for text in texts):
        return False
    is_padded = any(re.fullmatch(r"0[0-9]+", text) for text in texts)
    has_no_numbers = sum(bool(re.fullmatch(r"\D+", text)) for text in texts) > len(texts) / 2
    return is_named or has_no_numbers or (is_padded and len({*map(len, texts)}) > 1)


def read_labelled_words(
    rows: Rows, source: int, target: int, has_names: bool
) -> tuple[Theory, list[Letters], list[Any]]:
    """The free group, monoid or semigroup on the letters; the words; and their labels."""
    cells = Cells.of(rows, source, may_be_empty=True)
    texts, read = cells.texts.tolist(), None
    if has_names:
        names, has_inverses = _names(texts)
        try:
            theory = _free(names, "group" if has_inverses else "monoid")
            read = read_word_cells(cells, theory)
        except AlgebraError:  # Words in no notation, such as `SYN+ACK FIN`, are taken literally.
            if has_inverses or all(map(_NUMBERS.fullmatch, texts)):
                raise
    if read is None:
        cells.refuse(
            np.char.count(texts, '"') > 0, lambda _: '`"` cannot be a letter', "Rename it."
        )
        is_spaced = any(len(text.split()) > 1 for text in texts)
        symbols = {each for text in texts for each in (text.split() if is_spaced else text)}
        theory = _free([f'"{each}"' for each in sorted(symbols)], "monoid")
        read = read_word_cells(cells, theory)
    letters, lengths = read
    words = [tuple(word.tolist()) for word in np.split(letters, lengths.cumsum()[:-1])]
    try:
        labels = read_label_column(rows, target, Ragged.of(torch.from_numpy(letters), lengths), [])
    except ExampleError as error:
        raise rows.error(error.row, target, f"it {error.cause}", error.hint) from None
    # Products that are named after generators need no identity, unless a word is empty.
    named = (x for row in labels for x in (row if isinstance(row, list) else [row]))
    if theory.kind == "monoid" and all(words) and not {*theory.generators}.isdisjoint(named):
        theory = _free([f'"{each}"' for each in theory.generators], "semigroup")
    return theory, words, labels


def _names(texts: list[str]) -> tuple[list[str], bool]:
    """Names are parted by spaces or `*`. If no word has any, each character is a letter."""
    if all(map(_NUMBERS.fullmatch, texts)):
        numbers = {int(each) for text in texts for each in re.findall(r"-?\d{1,9}", text)}
        count = min(max(map(abs, numbers), default=0), MAX_FINITE_GENERATORS + 1)
        return [f"x{at + 1}" for at in range(count)], min(numbers, default=0) < 0
    found = {name for text in texts for name in _NAME.findall(text)}
    if not any(re.search(r"[\s*·]", text) for text in texts):
        found = {each for name in found for each in re.findall(r"[^\W\d_]\d*'*", name)}
    return sorted(found), any(map(_INVERSE.search, texts))


def _free(names: Sequence[str], kind: str) -> Theory:
    if not 0 < len(names) <= MAX_FINITE_GENERATORS:
        raise AlgebraError(
            f"the words must have from 1 to {MAX_FINITE_GENERATORS} different letters",
            hint="`--input` names the column of words. Put spaces between their letters.",
        )
    return read_theory(f"{kind} Discovered {{ generators {', '.join(names)} }}")
