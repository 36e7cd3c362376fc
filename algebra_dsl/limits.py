"""Limits on input. Each is set above real use, so that a slip is refused before it costs much."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from algebra_dsl.errors import AlgebraError, Span

MAX_FILE_BYTES = 1_000_000
MAX_TOKENS = 200_000
"""The names, numbers and marks of one text, outside its comments."""
MAX_NESTING = 100
MAX_GENERATORS = 100_000
MAX_RELATIONS = 100_000
MAX_EXPONENT = 1_000_000
MAX_EXPANDED_LETTERS = 5_000_000
"""All relations of a theory together, or one word, with the powers multiplied out."""
MAX_MONOMIALS, MAX_RING_WORD = 50_000, 1_000
"""The words of one element of a ring, multiplied out, and the letters of each."""
MAX_MATRIX_SIZE = 1_024
MAX_DIAGRAM_ENTRIES = 2**22
"""Of the matrix of a string diagram, or of any part of one."""
MAX_WIDTH = 65_536
"""A vector's dimension, or the units of one layer."""
MAX_PARAMETERS = 100_000_000
"""The weights of one algebra or readout."""
MAX_DEFINITION_DEPTH = 32
"""Files that use files, or theories built from theories that have not been expanded yet."""
MAX_DIGITS = 30
"""A whole number in a theory, or either part of a fraction."""
MAX_EXPANSION_STEPS = 3_000_000
"""The work of expanding one text: its loops, terms and definitions. A step is about 1 µs."""
MAX_WORD_CELLS = 200_000_000
"""A batch of words times the length of its longest."""
MAX_LINE_CHARACTERS = 64_000_000
"""One line of a data file."""
MAX_COLUMNS = 100_000
MAX_DEGREE = 10_000
"""The points that the permutations that give a group move."""
MAX_STORED_ENTRIES = 2_000_000
"""The images of all those permutations together."""
MAX_EXACT_SIZE = 64
"""The rows of the matrices that give a group, which are multiplied exactly."""
MAX_LISTED_ORDER = 50_000
"""Up to this order, a group given by what it does is listed to find relations that define it."""
MAX_TABLE_SIZE = 128
"""The elements of a `table`."""
MAX_TABLE_ASSIGNMENTS = 2**22
"""The choices of elements on which one law of a `table` is tried."""
MAX_FINITE_GENERATORS = 1_024
"""Of a `table` or an `automaton`."""
MAX_STATES, MAX_LABELS = 256, 1_024
"""Of an `automaton`."""
MAX_ORBIT = 1_100_000
"""The vectors that a group of matrices is made to permute, to find its order."""


_counted: ContextVar[list[int]] = ContextVar("counted")


@contextmanager
def counting_weights() -> Iterator[None]:
    """Within this, `limit_weights` holds all parts together to the limit."""
    token = _counted.set([])
    try:
        yield
    finally:
        _counted.reset(token)


def limit_weights(count: int, span: Span | None = None) -> None:
    """Refuse a module of `count` weights that is past the limit, before it is allocated."""
    (parts := _counted.get([])).append(count)
    require_few_weights(sum(parts), span)


def require_few_weights(count: int, span: Span | None = None) -> None:
    if count > MAX_PARAMETERS:
        raise AlgebraError(
            f"this needs {count:,} weights, and the limit is {MAX_PARAMETERS:,}",
            span,
            "Use smaller sizes.",
        )
