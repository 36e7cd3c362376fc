"""Read MNIST from its four gzipped IDX files."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor


def read_mnist(folder: str | Path, split: Literal["train", "test"]) -> tuple[Tensor, Tensor]:
    """Images `[count, 28, 28]` with grey values from 0 to 1, and their labels."""
    stem = "train" if split == "train" else "t10k"
    images = _read_idx(Path(folder) / f"{stem}-images-idx3-ubyte.gz", header=16)
    labels = _read_idx(Path(folder) / f"{stem}-labels-idx1-ubyte.gz", header=8)
    return images.view(-1, 28, 28) / 255, labels.long()


def _read_idx(path: Path, header: int) -> Tensor:
    if not path.is_file():
        raise SystemExit(f"{path} is missing: give the folder with MNIST's four .gz files")
    content = bytearray(gzip.decompress(path.read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header)
