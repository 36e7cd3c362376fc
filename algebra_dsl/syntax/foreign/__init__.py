"""Presentations as other programs and papers write them: GAP, Magma and LaTeX."""
