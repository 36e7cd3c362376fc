"""Algebras of operations on vectors, such as those that an encoder gives."""
