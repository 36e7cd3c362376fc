"""Algebras of string diagrams."""
