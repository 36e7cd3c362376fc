"""Matrices whose entries are formulas in scalars: proofs of their laws, and Markov traces."""
