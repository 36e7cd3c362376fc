"""Conjecture the laws of operations, and the symmetries of a function."""
