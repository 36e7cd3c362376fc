"""Exact computing with permutations and matrices, which reading a group given by them needs."""
