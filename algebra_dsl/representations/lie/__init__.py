"""Matrices that satisfy the brackets of a Lie algebra."""
