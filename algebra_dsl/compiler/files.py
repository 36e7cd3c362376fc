"""Kept until compiler/saving.py imports from `algebra_dsl.outputs`."""

from algebra_dsl.outputs import write_atomically as write_atomically
