"""`freeze`: torch's own layers in place of ours."""

from __future__ import annotations

import warnings
from copy import deepcopy
from typing import Any

import torch
from torch import nn

from algebra_dsl.errors import AlgebraError, AlgebraWarning
from algebra_dsl.nn.equivariant.images import GroupBatchNorm2d, GroupConv2d, GroupPool2d, OrbitPool
from algebra_dsl.nn.equivariant.linear import EquivariantLinear

_LAYERS = (EquivariantLinear, GroupConv2d, GroupBatchNorm2d, GroupPool2d, OrbitPool)


def freeze(module: nn.Module) -> nn.Module:
    """A copy in eval mode, in which our linear layers and layers on images are torch's own.

    `EquivariantLinear` becomes `Linear`, `GroupConv2d` becomes `Conv2d`, and the norm and the
    pools follow. They are as quick as any others, and need nothing from this package. Their weights
    have no gradients, since training would break the symmetry.

    Args:
        module: any module. It is left as it is.

    >>> freeze(torch.nn.Sequential(ad.nn.EquivariantLinear("SO(3)", "2*vector", "vector")))[0]
    Linear(in_features=6, out_features=3, bias=False)
    """
    if not isinstance(module, nn.Module):
        raise AlgebraError(f"`freeze` takes an nn.Module, not a {type(module).__name__}")
    ours = {name: each for name, each in module.named_modules() if isinstance(each, _LAYERS)}
    layers: list[Any] = [each for each in ours.values() if _is_unchanged(each)]
    for name in (name for name, each in ours.items() if not _is_unchanged(each)):
        message = f"the layer `{name}` has a hook or a `forward` of its own, so it is not frozen"
        warnings.warn(AlgebraWarning(message), stacklevel=2)
    if not ours:
        hint = "It replaces `EquivariantLinear` and the layers on images. Others export to ONNX."
        message = f"this {type(module).__name__} has no layer to freeze"
        warnings.warn(AlgebraWarning(message, hint=hint), stacklevel=2)
    with torch.inference_mode(False), torch.no_grad():
        copies = {id(each): each.frozen().requires_grad_(False) for each in layers}
        return deepcopy(module, copies).eval()


def _is_unchanged(module: nn.Module) -> bool:
    is_hooked = bool(module._forward_hooks or module._forward_pre_hooks)
    return not is_hooked and any(type(module).forward is kind.forward for kind in _LAYERS)
