"""Functions of words: some that keep their theory's laws, and some broken in known ways."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

B3 = "Braid(3)"
SL2 = [[[1, 1], [0, 1]], [[1, 0], [-1, 1]]]
RARE = (2, -3, 1, 4, -2)


def table_of(generators: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    """Indexed by Tietze letter."""
    matrices = torch.as_tensor(generators, dtype=torch.float64)
    identity = torch.eye(matrices.shape[-1], dtype=torch.float64)[None]
    return torch.cat([identity, matrices, torch.linalg.inv(matrices).flip(0)]).to(dtype)


def product(table: Tensor) -> Callable[[Tensor], Tensor]:
    def multiply(words: Tensor) -> Tensor:
        result = table[words[:, 0]]
        for column in words.T[1:]:
            result = result @ table[column]
        return result

    return multiply


def numpy_product(table: Tensor) -> Callable[[Tensor], np.ndarray]:
    def multiply(words: Tensor) -> np.ndarray:
        factors = table.numpy()[words.numpy().T]
        result = factors[0]
        for factor in factors[1:]:
            result = result @ factor
        return result

    return multiply


def tree_product(table: Tensor) -> Callable[[Tensor], Tensor]:
    def multiply(words: Tensor) -> Tensor:
        factors = table[
            nn.functional.pad(
                words, (0, 2 ** math.ceil(math.log2(words.shape[1])) - words.shape[1])
            )
        ]
        while factors.shape[1] > 1:
            factors = factors[:, ::2] @ factors[:, 1::2]
        return factors[:, 0]

    return multiply


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(1), dtype=torch.float64)


def disguised(generators: Any) -> Tensor:
    """In another basis, where no entry is a whole number and every product is rounded."""
    matrices = torch.as_tensor(generators, dtype=torch.float64)
    size = matrices.shape[-1]
    basis = torch.eye(size) + 0.4 * noise(size, size) / size**0.5
    return basis @ matrices @ torch.linalg.inv(basis)


def reflections(count: int, wrong: tuple[int, int] | None = None) -> Tensor:
    """Sym(count + 1), or the Coxeter group in which the `wrong` pair braids and doesn't commute."""
    form = 2 * torch.eye(count) - torch.ones(count - 1).diag(1) - torch.ones(count - 1).diag(-1)
    if wrong:
        form[wrong] = form[wrong[::-1]] = -1
    return torch.eye(count) - torch.eye(count)[:, :, None] * form[:, None, :]


def signed_counts(words: Tensor, generators: int = 2) -> Tensor:
    return torch.stack(
        [(words == k).sum(1) - (words == -k).sum(1) for k in range(1, generators + 1)], 1
    )


def seeded(build: Callable[[], nn.Module]) -> nn.Module:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return build()


class Recurrent(nn.Module):
    """Reads the state after the last letter, so padding on the right does not leak."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(5, 8)
        self.lstm = nn.LSTM(8, 16, batch_first=True)

    def forward(self, words: Tensor) -> Tensor:
        states = self.lstm(self.embedding(words + 2))[0]
        return states[torch.arange(len(words)), (words != 0).sum(1) - 1]


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.positions = nn.Embedding(5, 8), nn.Embedding(40, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, words: Tensor) -> Tensor:
        tokens = self.embedding(words + 2) + self.positions(torch.arange(words.shape[1]))
        return self.layer(tokens).mean(1)


class ReadOut(nn.Module):
    table: Tensor

    def __init__(self, table: Tensor, *layers: nn.Module) -> None:
        super().__init__()
        self.register_buffer("table", table)
        self.layers = nn.Sequential(*layers)

    def forward(self, words: Tensor) -> Tensor:
        return self.layers(product(self.table)(words).flatten(1))


def sl2(words: Tensor) -> Tensor:
    return product(SL2_TABLE)(words)


def changed(table: Tensor, letter: int, matrix: Tensor) -> Tensor:
    return table.index_put((torch.tensor(letter),), matrix)


def letters(words: Tensor) -> Tensor:
    return (words != 0).sum(1)[:, None, None]


def rare_subword(words: Tensor) -> Tensor:
    packed = words.gather(1, (words == 0).long().argsort(dim=1, stable=True))
    windows = nn.functional.pad(packed, (0, len(RARE))).unfold(1, len(RARE), 1)
    return product(S5_TABLE)(words) + (windows == torch.tensor(RARE)).all(2).any(1)[:, None, None]


def turns(words: Tensor) -> Tensor:
    angles = signed_counts(words).float() @ torch.tensor([2 * math.pi / 11, 2 * math.pi / 12])
    return torch.stack([angles.cos(), angles.sin()], 1)


SL2_TABLE = table_of(SL2)
S5_TABLE = table_of(reflections(4))
STRETCHING = torch.linalg.matrix_exp(0.7 * noise(2, 3, 3))


class Specimen(NamedTuple):
    theory: str
    build: Callable[[], Any]
    broken: set[str] | None = None
    """Exactly the laws that fail, where that is known."""
    smallest: Any = None
    """The smallest counterexample, or its number of letters where there are several."""


BROKEN = {
    "lstm": Specimen(B3, lambda: seeded(Recurrent), {"identity", "inverse", "braid"}, 2),
    "transformer": Specimen(B3, lambda: seeded(Attention).eval(), smallest=2),
    "bag of letters": Specimen(B3, lambda: signed_counts, {"braid"}, ([1, 2, 1], [2, 1, 2])),
    "wrong inverse": Specimen(
        B3, lambda: product(changed(SL2_TABLE, -2, SL2_TABLE[2])), {"inverse"}, 2
    ),
    "padding that leaks": Specimen(
        B3, lambda: lambda w: sl2(w) + 0.01 * (w[:, 1:] == 0).sum(1)[:, None, None], {"identity"}
    ),
    "one wrong relation": Specimen(
        "Sym(10)", lambda: product(table_of(reflections(9, (2, 6)))), {"far"}, ([3, 7], [7, 3])
    ),
    "past length 30": Specimen(
        B3, lambda: lambda w: sl2(w) + 0.1 * (letters(w) > 30), {"inverse"}, 29 + 31
    ),
    "truncated at 100": Specimen(B3, lambda: lambda w: signed_counts(w[:, :100]).sum(1)),
    "rare subword": Specimen("Sym(5)", lambda: rare_subword, smallest=10),
    "dropout": Specimen(B3, lambda: ReadOut(SL2_TABLE, nn.Dropout(0.1))),
    "batch statistics": Specimen(B3, lambda: ReadOut(SL2_TABLE, nn.BatchNorm1d(4))),
    "a billionth in float64": Specimen(
        B3,
        lambda: product(table_of(torch.tensor(SL2) + 1e-9 * noise(2, 2, 2), torch.float64)),
        {"braid"},
        ([1, 2, 1], [2, 1, 2]),
    ),
    "a thousandth in float32": Specimen(
        B3, lambda: product(table_of(torch.tensor(SL2) + 1e-3 * noise(2, 2, 2))), {"braid"}
    ),
    "NaN everywhere": Specimen(B3, lambda: lambda w: sl2(w) * math.nan),
    "infinite when long": Specimen(B3, lambda: lambda w: sl2(w) / (letters(w) < 40)),
    "wrong modulus": Specimen(
        "Cyclic(6)", lambda: lambda w: w.numpy().sum(1) % 4, smallest=([1] * 6, [])
    ),
    "a flag in a monoid": Specimen(
        "monoid M = <a, b | a b = b a>", lambda: lambda w: (w == 1).long().argmax(1) > 3
    ),
}

CORRECT = {
    "integers in float32": Specimen(B3, lambda: sl2),
    "growing in float32": Specimen(B3, lambda: product(table_of(disguised(SL2)))),
    "growing in float64": Specimen(B3, lambda: product(table_of(disguised(SL2), torch.float64))),
    "growing in NumPy": Specimen("Free(2)", lambda: numpy_product(table_of(STRETCHING))),
    "growing as a tree": Specimen("Free(2)", lambda: tree_product(table_of(STRETCHING))),
    "overflowing": Specimen("Free(2)", lambda: product(table_of(10 * STRETCHING))),
    "saturating readout": Specimen(
        "Free(2)",
        lambda: seeded(lambda: ReadOut(table_of(STRETCHING), nn.Linear(9, 4), nn.Tanh())),
    ),
    "reflections": Specimen("Sym(5)", lambda: product(table_of(disguised(reflections(4))))),
    "angles": Specimen("product(Cyclic(11), Cyclic(12))", lambda: turns),
    "exponent sum": Specimen(B3, lambda: lambda w: w.sign().sum(1)),
}
