"""Data sets of labelled words, and splits of them that do not leak."""
