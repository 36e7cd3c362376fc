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
        if not _holds_words(texts, labels):
            _refuse_nameless_letters(rows, source, texts, is_named=folded(names[0]) == WORD)
            return None
        if len(targets) > 1:
            raise AlgebraError("words take one column of labels", hint="Name one `--target`.")
        return read_labelled_words(rows, source, target)


def _holds_words(texts: Sequence[str], labels: Sequence[str]) -> bool:
    """Lists of one length with a number for each are rows of numbers, and not lists of letters."""
    if all(re.fullmatch(r"\[[-\d, ]*\]", text) for text in texts):
        is_numbered = all(re.fullmatch(r"[-+\d.,eE]+", label) for label in labels)
        return len({text.count(",") for text in texts}) > 1 or not is_numbered
    return sum(bool(_NAME.match(text)) for text in texts) > len(texts) / 2


def _refuse_nameless_letters(rows: Rows, source: int, texts: Sequence[str], is_named: bool) -> None:
    """Words such as `0110` or `(())`, which would be taken for numbers."""
    for row, text in enumerate(texts):
        is_padded = re.fullmatch(r"0[0-9]+", text) and len({*map(len, texts[:1000])}) > 1
        if text and text[0] != "[" and (is_named or is_padded or not re.search(r"\w", text)):
            hint = "A letter needs a name. Replace each symbol by one, as in `abba` for `0110`."
            raise rows.error(row, source, f"`{text[0]}` cannot be a letter", hint)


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
        names = [f"x{at + 1}" for at in range(min(count, MAX_FINITE_GENERATORS + 1))]
        has_inverses = min(numbers, default=0) < 0
    else:
        found = {name for text in texts for name in _NAME.findall(text)}
        if not any(re.search(r"[\s*·]", text) for text in texts):
            found = {each for name in found for each in re.findall(r"[^\W\d_]\d*'*", name)}
        for name in sorted(found)[: MAX_FINITE_GENERATORS + 1]:
            _require_name(cells, name)
        names, has_inverses = sorted(found), any(map(_INVERSE.search, texts))
    if not 0 < len(names) <= MAX_FINITE_GENERATORS:
        raise AlgebraError(
            f"the words must have from 1 to {MAX_FINITE_GENERATORS} different letters",
            hint="`--input` names the column of words. Put spaces between their letters.",
        )
    return names, has_inverses


def _require_name(cells: Cells, name: str) -> None:
    try:
        read_theory(f"monoid Letter {{ generators {name} }}")
    except AlgebraError:
        holders = np.array([name in text for text in cells.texts.tolist()])
        cells.refuse(holders, lambda _: f"`{name}` cannot name a generator", "Rename that letter.")
