"""Spaces that a group acts on: sums, products, irreducible pieces, and the maps between them."""
