"""A table of words that comes without a theory: its letters are read from the words themselves."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from algebra_dsl.cli.files.examples import read_label_column
from algebra_dsl.data.cells import Cells, read_word_cells
from algebra_dsl.data.records import Request, folded
from algebra_dsl.data.tables import WORD, Rows, open_table
from algebra_dsl.errors import AlgebraError
from algebra_dsl.program import theory as read_theory
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.training.ragged import Ragged
from algebra_dsl.training.targets import ExampleError

_NAME = re.compile(r"[^\W\d_][^\W⁰¹²³⁴-⁹]*'*")
_INVERSE = re.compile(r"(?:\^|\*\*)[({]?[-−]|⁻")
_MOST_LETTERS = 256


def find_words(
    path: Path, request: Request, inputs: Sequence[str], targets: Sequence[str]
) -> tuple[Theory, list[Letters], list[Any]] | None:
    """What `read_labelled_words` gives; or None if the input is not one column of words."""
    with open_table(path, request) as table:
        if len(inputs) > 1 or not all(map(table.has, [*inputs, *targets])):
            return None
        others = [name for name in table.names if folded(name) not in map(folded, targets)]
        names = inputs or ([WORD] if table.has(WORD) else others)
        if len(names) != 1:
            return None
        rows, source = table.all_rows(), table.column(names[0])
        if not _holds_words(Cells.of(rows, source, may_be_empty=True).texts.tolist()):
            return None
        if len(targets) > 1:
            raise AlgebraError("words take one column of labels", hint="Name one `--target`.")
        return read_labelled_words(rows, source, table.column(targets[0]))


def _holds_words(texts: Sequence[str]) -> bool:
    """Whether most cells start with a name or are lists of letters, and so are not numbers."""
    is_list = [bool(re.fullmatch(r"\[[-\d, ]*\]", text)) for text in texts]
    if all(is_list):  # Lists of one length are rows of numbers.
        return len({text.count(",") for text in texts}) > 1
    return sum(bool(_NAME.match(text)) for text in texts) > len(texts) / 2


def read_labelled_words(
    rows: Rows, source: int, target: int
) -> tuple[Theory, list[Letters], list[Any]]:
    """The free group, monoid or semigroup on the letters; the words; and their labels."""
    cells = Cells.of(rows, source, may_be_empty=True)
    texts = cells.texts.tolist()
    names, has_inverses = _alphabet(cells, texts)
    labels = set(Cells.of(rows, target, may_be_empty=True).texts.tolist())
    # Products that are named after generators need no identity, unless a word is empty.
    is_semigroup = not labels.isdisjoint(names) and {"", "1", "[]"}.isdisjoint(texts)
    kind = "group" if has_inverses else "semigroup" if is_semigroup else "monoid"
    theory = read_theory(f"{kind} Discovered {{ generators {', '.join(names)} }}")
    letters, lengths = read_word_cells(cells, theory)
    words = [tuple(word.tolist()) for word in np.split(letters, lengths.cumsum()[:-1])]
    try:
        ragged = Ragged.of(torch.from_numpy(letters), lengths)
        return theory, words, read_label_column(rows, target, ragged, [])
    except ExampleError as error:
        raise rows.error(error.row, target, f"it {error.cause}", error.hint) from None


def _alphabet(cells: Cells, texts: list[str]) -> tuple[list[str], bool]:
    """Names are parted by spaces or `*`. If no word has any, each character is a letter."""
    if all(text.startswith("[") for text in texts):
        numbers = {int(each) for text in texts for each in re.findall(r"-?\d{1,9}", text)}
        count = max(map(abs, numbers), default=0)
        names = [f"x{at + 1}" for at in range(min(count, _MOST_LETTERS + 1))]
        has_inverses = min(numbers, default=0) < 0
    else:
        found = {name for text in texts for name in _NAME.findall(text)}
        if not any(re.search(r"[\s*·]", text) for text in texts):
            found = {each for name in found for each in re.findall(r"[^\W\d_]\d*'*", name)}
        for name in sorted(found)[: _MOST_LETTERS + 1]:
            _require_name(cells, name)
        names, has_inverses = sorted(found), any(map(_INVERSE.search, texts))
    if not 0 < len(names) <= _MOST_LETTERS:
        raise AlgebraError(
            f"the words must have from 1 to {_MOST_LETTERS} different letters",
            hint="`--input` names the column of words. Put spaces between their letters.",
        )
    return names, has_inverses


def _require_name(cells: Cells, name: str) -> None:
    try:
        read_theory(f"monoid Letter {{ generators {name} }}")
    except AlgebraError:
        holders = np.array([name in text for text in cells.texts.tolist()])
        cells.refuse(holders, lambda _: f"`{name}` cannot name a generator", "Rename that letter.")
