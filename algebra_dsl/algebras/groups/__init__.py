"""Algebras in which a group or a Lie algebra moves continuous data."""
