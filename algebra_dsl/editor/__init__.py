"""Tools for writing `.alg` files: `lint`, and the language server. None of them imports torch."""
