"""Representations of finite groups, as sums of real irreducibles."""
