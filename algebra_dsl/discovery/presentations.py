"""From labelled words to a conjecture: the short relations that a learned finite algebra keeps."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from algebra_dsl.algebras.finite.automaton import Automaton
from algebra_dsl.algebras.finite.exactness import labelled_maps
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.compile import compile_model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.document import parse_document
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import TermPrinter, format_word
from algebra_dsl.training.feeds import split_indices
from algebra_dsl.training.fitting import fit
from algebra_dsl.training.prediction import predict

_HELD_OUT, _FEWEST_ROWS = 0.15, 20
_MOST_RELATIONS, _LONGEST_SIDE, _MOST_WORDS = 100, 8, 20_000
_STATES, _ELEMENTS, _SPARE_ELEMENTS = 64, 32, 8


@dataclass(frozen=True)
class WordConjecture:
    model: Model
    """Of the theory without relations."""
    relations: list[tuple[Letters, Letters]]
    algebra: str
    """The call in its model block."""
    held_out: int
    error: float
    """The share of wrong labels in those rows, which had no part in any choice."""
    baseline: float
    """That of the commonest label."""

    @property
    def is_learned(self) -> bool:
        """Whether it beats the commonest label by more than chance."""
        chance = 2 * (self.baseline * (1 - self.baseline) / self.held_out) ** 0.5
        return self.error < self.baseline - chance

    def equations(self) -> list[str]:
        theory = self.model.theory
        return [" = ".join(format_word(side, theory) for side in each) for each in self.relations]

    def _clash(self) -> str | None:
        """Three letters whose two products differ, by the relations between pairs."""
        table = {lhs: rhs[0] for lhs, rhs in self.relations if (len(lhs), len(rhs)) == (2, 1)}
        for (a, b), ab in table.items():
            for c in self.model.theory.alphabet:
                sides = table.get((ab, c)), table.get((a, table.get((b, c), 0)))
                if sides[0] and sides[1] and sides[0] != sides[1]:
                    letters = (a, b, c, sides[0], sides[1])
                    x, y, z, u, v = (format_word((k,), self.model.theory) for k in letters)
                    return f"({x} {y}) {z} is {u}, but {x} ({y} {z}) is {v}"
        return None

    def __str__(self) -> str:
        found = self.model.record.metrics["polish"]["message"]
        text = (
            f"# On {self.held_out:,} held-out rows, the learned algebra gets {self.error:.2%} of "
            f"the labels wrong.\n# The commonest label gets {self.baseline:.2%} wrong.\n"
        )
        if not self.is_learned:
            return text + "# That is too many to conjecture anything.\n"
        text += f"# Polish: {found}.\n# These relations are a conjecture, and there may be more.\n"
        if self.model.ledger.weights() and (clash := self._clash()):
            text += (
                f"# WARNING: the labels are not associative, as {clash}.\n"
                "# So these relations make different labels equal. `automaton` needs no such law.\n"
            )
        return text + _source(self.model.theory, self.equations(), self.algebra)


def discover_presentation(
    free: Theory, words: Sequence[Letters], labels: Sequence[Any], size: int | None, seed: int
) -> WordConjecture:
    """Labels that name generators are elements of a table. Others come from an automaton."""
    if len(words) < _FEWEST_ROWS:
        raise AlgebraError(
            f"there are {len(words)} rows, and it takes {_FEWEST_ROWS} to hold any out"
        )
    classes = set(_flat(labels))
    if classes.isdisjoint(free.generators):
        algebra = f"automaton(states={size or _STATES}"
        algebra += f", labels={len(classes)})" if len(classes) > max(size or 0, _STATES) else ")"
    else:
        needed = len(classes | {*free.generators}) + _SPARE_ELEMENTS
        algebra = f"table(size={size or max(_ELEMENTS, needed)})"
    model = compile_model(parse_document(_source(free, [], algebra)), seed=seed)
    kept, left = (rows.tolist() for rows in split_indices(len(words), _HELD_OUT, seed))
    seen = [words[row] for row in kept]
    fit(model, seen, [labels[row] for row in kept], polish=True, progress=False)
    # A held-out word with a new letter gets the model's guess, like any other.
    model.algebra.cover(model.algebra.prepare([free.alphabet]))
    wanted = _flat([labels[row] for row in left])
    given = _flat(predict(model, [words[row] for row in left]))
    error = float(np.mean([ours != theirs for ours, theirs in zip(given, wanted, strict=True)]))
    baseline = 1 - max(map(wanted.count, set(wanted))) / len(wanted)
    relations = list(islice(_relations(free, _meaning(model, set(seen))), _MOST_RELATIONS))
    return WordConjecture(model, relations, algebra, len(left), error, baseline)


def _source(theory: Theory, equations: Sequence[str], algebra: str) -> str:
    laws = "".join(f"  law relation{at}: {each}\n" for at, each in enumerate(equations, 1))
    generators = ", ".join(map(TermPrinter(theory).generator, theory.generators))
    return (
        f"{theory.kind} Discovered {{\n  generators {generators}\n{laws}}}\n\n"
        f"model Learned of Discovered {{\n  algebra {algebra}\n  task classification\n}}\n"
    )


def _meaning(model: Model, seen: set[Letters]) -> Callable[[Letters], Hashable | None]:
    """The same for words that the algebra makes equal; None where it is not to be believed."""
    algebra, alphabet = model.algebra, model.theory.alphabet
    if isinstance(algebra, Automaton):
        maps = dict(zip(alphabet, labelled_maps(algebra.machine()), strict=True))

        def moves(word: Letters) -> bytes:
            states = np.arange(len(maps[1]))
            for letter in word:
                states = maps[letter][states]
            return states.tobytes()

        return moves
    is_exact = not model.ledger.weights()

    @torch.no_grad()
    def element(word: Letters) -> int | None:
        is_known = is_exact or len(word) == 1 or (len(word) == 2 and word in seen)
        return int(model.represent([word]).argmax()) if is_known else None

    return element


def _relations(
    theory: Theory, meaning: Callable[[Letters], Hashable | None]
) -> Iterator[tuple[Letters, Letters]]:
    """Shortest first: each word that equals an earlier one, though no part of it does."""
    firsts: dict[Hashable, Letters] = {} if theory.kind == "semigroup" else {meaning(()): ()}
    queue: list[Letters] = [()]
    is_first = set(queue)
    for start in islice(queue, _MOST_WORDS // len(theory.alphabet)):
        for word in ((*start, letter) for letter in theory.alphabet if len(start) < _LONGEST_SIDE):
            cancels = len(word) > 1 and word[-1] == -word[-2]
            if cancels or word[1:] not in is_first or (value := meaning(word)) is None:
                continue
            if value in firsts:
                yield word, firsts[value]
            else:
                firsts[value] = word
                is_first.add(word)
                queue.append(word)


def _flat(labels: Sequence[Any]) -> list[Any]:
    return [each for row in labels for each in (row if isinstance(row, list) else [row])]
