"""Matrix Lie groups, and convolutions over them."""
