"""A pasted list of symmetry operations, from a table of space groups or from a CIF file."""

from __future__ import annotations

import re

from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.values.symmetry_operations import is_operation

_PIECE = re.compile(r"[^;\r\n]+")
_HEADING = re.compile(r"\s*(?:#.*|loop_|_\w*(?:symop|equiv_pos)[\w.]*)?\s*")
_NUMBERED = re.compile(
    r"""\s*+(?:\([0-9]+\)|[0-9]++\.?(?=\s++(?:['"]|[-−]?[^\W\d]|[-−+]\S|[0-9])))?"""
)
_LONGEST_LINE = 200


def listed_operations(text: str) -> Node | None:
    """The call `matrices("x,y,z", ...)`, if `text` holds such operations and nothing else."""
    operations = []
    for piece in _PIECE.finditer(text):
        if len(piece[0]) > _LONGEST_LINE:
            return None
        if not _HEADING.fullmatch(piece[0]):
            operation = _NUMBERED.sub("", piece[0], count=1).strip(" \t'\"")
            if not is_operation(operation):
                return None
            operations.append(Node("text", piece.start(), piece.end(), operation))
    return Node("call", 0, len(text), "matrices", tuple(operations)) if operations else None
