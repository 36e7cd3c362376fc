"""Proofs and refutations of laws with variables, where each operation is a formula."""
