"""Nested JSON values and tensors as the bytes of one safetensors file, without pickle."""

from __future__ import annotations

import copy
import hashlib
import json
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

_OUTLINE = "outline"
_TENSOR = "$tensor"


def pack(tree: Any) -> bytes:
    """Keys must be text, as in JSON."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor.detach().to("cpu", copy=True).contiguous()
        return {_TENSOR: name}

    outline = bytearray(json.dumps(tree, default=set_aside).encode())
    tensors[_OUTLINE] = torch.frombuffer(outline, dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def unpack(content: bytes) -> Any:
    tensors = safetensors.torch.load(content)
    return json.loads(
        tensors[_OUTLINE].numpy().tobytes(),
        object_hook=lambda entry: tensors[entry[_TENSOR]] if _TENSOR in entry else entry,
    )


def digest(tree: Any) -> str:
    return hashlib.sha256(pack(tree)).hexdigest()[:16]


def copy_weights(module: torch.nn.Module) -> dict[str, Any]:
    """A state dict that later steps leave alone. A module's extra state may be any object."""
    return copy.deepcopy(module.state_dict())
