"""Groups as other programs and papers write them: GAP, Magma, Sage, SnapPy and LaTeX."""
