"""Exact matrices for a presentation, and what is known of them. Nothing here needs torch."""

from algebra_dsl.representations.describe import describe_representation
from algebra_dsl.representations.find import find_representation
from algebra_dsl.representations.result import NoRepresentation, Piece, Representation

__all__ = [
    "NoRepresentation",
    "Piece",
    "Representation",
    "describe_representation",
    "find_representation",
]
