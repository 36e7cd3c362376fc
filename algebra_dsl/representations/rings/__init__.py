"""Matrices for rings: faithful ones, irreducible ones, and what given ones generate."""
