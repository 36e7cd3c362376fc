"""Algebras whose inputs are words in the generators."""
