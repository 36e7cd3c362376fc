"""Algebras of a ring: a matrix for each generator, under relations that have sums."""
