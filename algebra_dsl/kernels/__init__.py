"""The word product, the table of letters that it reads, and their gradients.

A table is `[letters, ..., d, d]`, with optional block axes. A Tietze letter indexes it as Python
would: row 0 is the identity, row k generator k, and row -k its inverse.
"""

from algebra_dsl.kernels.fixed_words import FixedWords, pad_words
from algebra_dsl.kernels.letters import letter_table
from algebra_dsl.kernels.products import prefix_products, real_form, word_product

__all__ = [
    "FixedWords",
    "letter_table",
    "pad_words",
    "prefix_products",
    "real_form",
    "word_product",
]
