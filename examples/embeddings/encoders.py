"""Two pretrained encoders of sets: MiniLM reads a list, and ResNet-18 looks at a picture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

TOPICS = ("cats", "pizza", "football", "jazz", "hiking", "chess", "coffee", "movies", "history")
SHAPES = (  # a colour and a number of corners
    *(("red", 3), ("green", 4), ("blue", 5), ("yellow", 6), ("magenta", 32)),
    *(("cyan", 3), ("orange", 4), ("white", 5), ("brown", 32)),
)

_MINILM, _RESNET = "Xenova/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
_CELL = 32
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sentence(members: frozenset[int]) -> str:
    """Such as "I like cats, pizza."."""
    return f"I like {', '.join(TOPICS[each] for each in sorted(members)) or 'nothing'}."


def picture(members: frozenset[int]) -> Image.Image:
    """Each member is one coloured shape, in its own cell of a 3 x 3 grid."""
    image = Image.new("RGB", (3 * _CELL, 3 * _CELL), "grey")
    for each in members:
        (row, column), (colour, corners) = divmod(each, 3), SHAPES[each]
        circle = ((column + 0.5) * _CELL, (row + 0.5) * _CELL, 0.4 * _CELL)
        ImageDraw.Draw(image).regular_polygon(circle, corners, fill=colour)
    return image


def minilm(sentences: Sequence[str]) -> Tensor:
    """`[batch, 384]`: the mean over the tokens, at length 1, as the model's card prescribes."""
    tokenizer = Tokenizer.from_file(hf_hub_download(_MINILM, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    compiled = tokenizer.compile()
    network = InferenceSession(hf_hub_download(_MINILM, "onnx/model.onnx"))

    def embed(text: str) -> np.ndarray:
        ids = np.array([compiled.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return network.run(None, feed)[0][0].mean(0)

    return functional.normalize(torch.from_numpy(np.stack([embed(text) for text in sentences])))


def resnet(pictures: Sequence[Image.Image]) -> Tensor:
    """`[batch, 512]`: the pooled features that ResNet-18's classifier reads (He et al., 2016)."""
    weights = load_file(hf_hub_download(_RESNET, "model.safetensors"))

    def convolve(x: Tensor, convolution: str, norm: str, stride: int) -> Tensor:
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (weights[f"{norm}.{name}"] for name in names)
        return functional.batch_norm(x, mean, variance, scale, shift)

    def block(x: Tensor, name: str) -> Tensor:
        halves = f"{name}.downsample.0.weight" in weights
        y = convolve(x, f"{name}.conv1", f"{name}.bn1", 1 + halves).relu()
        y = convolve(y, f"{name}.conv2", f"{name}.bn2", 1)
        shortcut = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else x
        return (y + shortcut).relu()

    pixels = torch.from_numpy(np.array(pictures)) / 255
    x = (pixels - torch.tensor(_IMAGENET_MEAN)) / torch.tensor(_IMAGENET_DEVIATION)
    x = functional.max_pool2d(convolve(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in (f"layer{stage}.{place}" for stage in (1, 2, 3, 4) for place in (0, 1)):
        x = block(x, name)
    return x.mean((2, 3))
