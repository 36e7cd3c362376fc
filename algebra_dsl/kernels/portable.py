"""Word products in plain torch: any device, any dtype, any order of derivative."""

import torch
from torch import Tensor


def word_product(table: Tensor, words: Tensor) -> Tensor:
    product = table[words.new_zeros(len(words))]
    for letters in words.unbind(1):
        product = product @ table[letters]
    return product


def prefix_products(table: Tensor, words: Tensor) -> Tensor:
    if words.shape[1] == 0:
        return table[words]
    products = [table[words[:, 0]]]
    for letters in words[:, 1:].unbind(1):
        products.append(products[-1] @ table[letters])
    return torch.stack(products, dim=1)
