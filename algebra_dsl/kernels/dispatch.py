"""Torch's modes: when the native loops may run, and how they give way to torch's own path."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

_NATIVE_DTYPES = (torch.float32, torch.float64)
_LARGEST_NATIVE_SIZE = 128
_JIT_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"


def is_eager(tensor: Tensor) -> bool:
    """Whether the tensor holds plain numbers, with no tracer or transform following them."""
    if torch.compiler.is_compiling() or type(tensor) not in (Tensor, nn.Parameter):
        return False
    try:
        return not (
            tensor.is_meta
            or torch.jit.is_tracing()
            or torch._C._are_functorch_transforms_active()
            or torch._C._len_torch_dispatch_stack() > 0
            or not torch._C._has_storage(tensor)
            or tensor._is_zerotensor()
            or torch.autograd.forward_ad._current_level >= 0
        )
    except AttributeError:
        # Five of these are private. In a torch without one, the plain path is the safe one.
        return False


def has_values(tensor: Tensor) -> bool:
    """Whether NumPy may read its numbers, and code may branch on them."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not (is_traced or tensor.is_meta or torch._C._functorch.get_interpreter_stack())


def is_under_vmap() -> bool:
    """There no code can branch on the values of a batched tensor."""
    transforms = torch._C._functorch.get_interpreter_stack() or ()
    return any(each.key() == torch._C._functorch.TransformType.Vmap for each in transforms)


def without_autocast(tensor: Tensor) -> AbstractContextManager[object]:
    """Autocast or TF32 would round every factor to a few bits, and errors add up in a product."""
    if tensor.is_meta:
        return nullcontext()
    plain = torch.autocast(tensor.device.type, enabled=False)
    if torch.compiler.is_compiling():
        return plain
    backend: Any = torch.backends.cuda if tensor.is_cuda else torch.backends.mkldnn
    products = backend.matmul
    return _in_float32(products, plain) if products.fp32_precision in ("tf32", "bf16") else plain


@contextmanager
def _in_float32(products: Any, inner: AbstractContextManager[object]) -> Iterator[None]:
    before, products.fp32_precision = products.fp32_precision, "ieee"
    try:
        with inner:
            yield
    finally:
        products.fp32_precision = "none"  # If it followed the general setting, it does so again.
        if products.fp32_precision != before:
            products.fp32_precision = before


def has_native_loops() -> bool:
    return not _JIT_DISABLED


def runs_natively(matrices: Tensor) -> bool:
    return (
        is_eager(matrices)
        and matrices.is_cpu
        and matrices.dtype in _NATIVE_DTYPES
        and matrices.shape[-1] <= _LARGEST_NATIVE_SIZE
        and matrices.numel() > 0
        and not _JIT_DISABLED
    )


def needs_torch_backward(out_gradient: Tensor) -> bool:
    """True for second derivatives and for batched gradients."""
    return torch.is_grad_enabled() or not is_eager(out_gradient)


def torch_backward(
    function: Callable[[Tensor], Tensor], argument: Tensor, out_gradient: Tensor
) -> Tensor:
    """The gradient of `function`, computed anew in torch, and differentiable if grad is on."""
    keep_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        argument = argument.view_as(argument)  # The argument's own hooks must not run twice.
        out = function(argument)
    return torch.autograd.grad(out, argument, out_gradient, create_graph=keep_graph)[0]


def require_square(matrices: Tensor, name: str) -> None:
    if matrices.ndim < 3 or matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError(f"{name} must be [count, ..., d, d], not {list(matrices.shape)}")
