"""Forwards to `laws/parts.py`."""

from algebra_dsl.laws.parts import call_or_explain, map_tensors, read_batch, shapes_of, tensors_of

__all__ = ["call_or_explain", "map_tensors", "read_batch", "shapes_of", "tensors_of"]
