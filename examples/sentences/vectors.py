"""Token vectors: MiniLM's table from the model hub, or a word2vec or GloVe file."""

from __future__ import annotations

import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from algebra_dsl import AlgebraError

HUB_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_SPREAD = 0.3
_WORD = re.compile(r"\w+(?:['-]\w+)*|'\w+|[^\w\s]")


@dataclass(frozen=True)
class Vectors:
    """A table whose row 0 pads, and the function that turns a text into rows of it."""

    table: Tensor
    tokenize: Callable[[str], list[int]]


def hub_vectors() -> Vectors:
    try:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer
    except ImportError as error:
        raise AlgebraError(
            f"the default token table needs the package {error.name}",
            hint="Install `algebra-dsl[sentences]`, or give your own file with --vectors.",
        ) from error
    tokenizer = Tokenizer.from_file(hf_hub_download(HUB_MODEL, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    compiled = tokenizer.compile()
    with safe_open(hf_hub_download(HUB_MODEL, "model.safetensors"), "pt") as weights:
        table = weights.get_tensor("embeddings.word_embeddings.weight")
    return Vectors(_scaled(table), lambda text: compiled.encode(text, add_special_tokens=False).ids)


def file_vectors(path: Path, texts: Iterable[str]) -> Vectors:
    """The vectors of the words in `texts`. A word that the file lacks gets a fixed random one."""
    words = sorted({word for text in texts for word in _WORD.findall(text)})
    found = _read_vectors(path, {*words, *(word.lower() for word in words)})
    known = _scaled(torch.from_numpy(np.stack(list(found.values()))))
    vectors = dict(zip(found, known, strict=True))
    generator = torch.Generator().manual_seed(0)
    table = _SPREAD * torch.randn(len(words) + 1, known.shape[1], generator=generator)
    rows = {word: row for row, word in enumerate(words, start=1)}
    for word, row in rows.items():
        table[row] = vectors.get(word, vectors.get(word.lower(), table[row]))
    return Vectors(table, lambda text: [rows[word] for word in _WORD.findall(text)])


def _scaled(table: Tensor) -> Tensor:
    """Entries of one spread, so that the same settings suit every table."""
    return table * (_SPREAD / table.std())


def _read_vectors(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    read = _binary_entries if path.name.endswith((".bin", ".bin.gz")) else _text_entries
    hint = "Give GloVe or word2vec text, or word2vec's binary format named *.bin; .gz is fine."
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            found = dict(read(file, wanted))
    except (OSError, ValueError, EOFError) as error:
        raise AlgebraError(f"cannot read vectors from {path}: {error}", hint=hint) from error
    if not found:
        raise AlgebraError(f"{path} has none of the words in the data", hint=hint)
    return found


def _text_entries(file: io.BufferedIOBase, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    width = 0
    for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig"), start=1):  # type: ignore[type-var]
        fields = line.rstrip().split(" ")
        is_header = number == 1 and len(fields) == 2 and "".join(fields).isdigit()
        if is_header or len(fields) < 2:
            continue
        width = width or len(fields) - 1
        if len(fields) <= width:
            raise ValueError(f"line {number} has {len(fields) - 1} numbers, not {width}")
        word = " ".join(fields[:-width])  # Some of GloVe's words hold spaces.
        if word in wanted:
            yield word, np.array(fields[-width:], dtype=np.float32)


def _binary_entries(file: io.BufferedIOBase, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    count, width = map(int, file.readline().split())
    for _ in range(count):
        spelling = bytearray()
        while (byte := file.read(1)) not in (b" ", b""):
            spelling += byte
        numbers = file.read(4 * width)
        if len(numbers) < 4 * width:
            raise ValueError(f"it ends before the {count} words that its first line promises")
        word = spelling.strip().decode(errors="replace")
        if word in wanted:
            yield word, np.frombuffer(numbers, dtype="<f4")
