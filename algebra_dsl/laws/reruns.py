"""Run any torch code again: in float64, and with its numbers moved as rounding might move them."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from algebra_dsl.nn.precision import epsilon, is_exact, uncertainty, working_dtype

_WIDER = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64),
    torch.complex64: torch.complex128,
}
_CASTS = {"float": "double", "half": "double", "bfloat16": "double", "cfloat": "cdouble"}
_EXITS = {"numpy", "__array__", "tolist", "data_ptr", "__dlpack__"}
"""The calls by which numbers leave torch."""
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_TF32_EPSILON = 2.0**-10


class Rerun(TorchFunctionMode):
    """Inside it, each tensor from outside is replaced by a copy, so the original never changes.

    That reaches weights, buffers, inputs and what a closure holds, all alike.

    Args:
        widen: whether the copies, and all that is computed from them, are float64.
        seed: moves each copy by the `uncertainty` of its own dtype. None moves nothing.
        move_results: whether every intermediate result is moved as well.
    """

    def __init__(self, widen: bool, seed: int | None = None, move_results: bool = False) -> None:
        super().__init__()
        self.coarsest = 0.0
        """The largest epsilon among the dtypes that the code uses."""
        self._widen = widen
        self._multiplier = None if seed is None else Random(seed).getrandbits(63) | 1
        self._move_results = move_results and seed is not None
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._mark = object()
        self._left_torch = self._reached = False

    @property
    def is_blind(self) -> bool:
        """Whether code outside torch was at work, and got none of the numbers that are moved."""
        return self._left_torch and not self._reached

    @contextmanager
    def running(self) -> Iterator[None]:
        # Compiled code would be compiled anew for float64.
        eager = "torch._dynamo" in sys.modules
        with torch.compiler.set_stance("force_eager") if eager else nullcontext(), self:
            yield
        # Weights and inputs outlive the run. What does not was made unseen, as by TorchScript.
        originals = [weakref.ref(original) for original, _ in self._copies.values()]
        self._copies.clear()
        self._left_torch |= any(original() is None for original in originals)

    def array(self, values: np.ndarray) -> np.ndarray:
        """What stands in for a NumPy array that the code holds."""
        tensor = torch.from_numpy(np.array(values))
        self._reached |= _has_fractions(tensor)
        return self._copy(tensor).numpy()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, given = getattr(func, "__name__", ""), args
        args = self.replaced(args)
        kwargs = {key: self.replaced(value) for key, value in (kwargs or {}).items()}
        if name in _EXITS:
            self._left_torch = True
            self._reached = self._reached or _has_fractions(args[0])
        if self._widen and name in _CASTS:
            self._note(getattr(torch, name))
            func = getattr(Tensor, _CASTS[name])
        result = func(*args, **kwargs)
        if isinstance(result, tuple | list):
            for each in result:
                if _is_inexact(each) and each.dtype not in _WIDER:
                    self._own(each)
        if not _is_inexact(result):
            return result
        if args and result is args[0]:
            # As in `self.table = self.table.to(device)`, which must not store our copy.
            return given[0]
        if self._widen and result.dtype in _WIDER:
            return self._copy(result)
        if self._move_results and _is_new(result, (*args, *kwargs.values())):
            result = self._moved(result, result.dtype, _result_uncertainty(result))
        return self._own(result)

    def replaced(self, value: Any) -> Any:
        """`value` with our copies for its tensors, and float64 for its dtypes."""
        if isinstance(value, Tensor):
            if not _is_inexact(value) or vars(value).get("_rerun") is self._mark:
                return value
            if id(value) not in self._copies:
                copy = self._copy(value.detach()).requires_grad_(value.requires_grad)
                self._copies[id(value)] = value, copy
            return self._copies[id(value)][1]
        if type(value) in (tuple, list):
            return type(value)(map(self.replaced, value))
        if self._widen and isinstance(value, torch.dtype) and value in _WIDER:
            self._note(value)
            return _WIDER[value]
        return value

    def _copy(self, values: Tensor) -> Tensor:
        stored = values.dtype
        self._note(stored)
        if self._widen and values.device.type == "mps":
            raise NotImplementedError("this device has no float64")
        copy = values.to(_WIDER.get(stored, stored) if self._widen else stored, copy=True)
        if self._multiplier is not None and values.layout == torch.strided:
            # After `model.double()`, weights still have the errors of float32.
            stored = working_dtype(values)
            copy = self._moved(copy, stored, uncertainty(stored.to_real()), is_stored=True)
        return self._own(copy)

    def _moved(
        self, values: Tensor, dtype: torch.dtype, size: float, is_stored: bool = False
    ) -> Tensor:
        """Equal numbers move alike, as they would round alike, so ties and symmetries survive."""
        if values.layout != torch.strided:
            return values
        if values.is_complex():
            parts = torch.view_as_real(values.resolve_conj())
            moved = self._moved(parts, dtype.to_real(), size, is_stored)
            return torch.view_as_complex(moved.contiguous())
        assert self._multiplier is not None
        sizes = values.detach().abs()
        bits = sizes.view(_BITS[values.dtype.itemsize]).long()
        noise = ((bits ^ (bits >> 29)) * self._multiplier >> 53).to(values.dtype) / 1024
        exact = (sizes == sizes.round()) & (sizes <= 2 / epsilon(dtype))
        if is_stored and values.ndim:
            # Beside a tiny sine, a 1 is a cosine that was rounded.
            tiny = (sizes > 0) & (sizes < (2 * epsilon(dtype)) ** 0.5)
            exact &= ~((sizes == 1) & tiny.any(-1, keepdim=True))
        return values * (1 + size * noise.masked_fill(exact, 0))

    def _own(self, values: Tensor) -> Tensor:
        vars(values)["_rerun"] = self._mark
        return values

    def _note(self, dtype: torch.dtype) -> None:
        self.coarsest = max(self.coarsest, epsilon(dtype.to_real()))


def rounds_products(device: torch.device) -> bool:
    """Whether float32 products on `device` may keep only the ten bits of TF32, or fewer."""
    backends: Any = torch.backends
    settings = {
        "cuda": (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn),
        "cpu": (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn),
    }
    return any(each.fp32_precision in ("tf32", "bf16") for each in settings.get(device.type, ()))


def _result_uncertainty(result: Tensor) -> float:
    if result.dtype == torch.float32 and rounds_products(result.device):
        return _TF32_EPSILON
    return uncertainty(result.dtype.to_real())


def _is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _has_fractions(values: Tensor) -> bool:
    return values.is_complex() or not is_exact(values).all()


def _is_new(result: Tensor, arguments: tuple[Any, ...]) -> bool:
    """False for views and in-place results, which must go on sharing their memory."""

    def address(value: Any) -> int | None:
        dense = isinstance(value, Tensor) and value.layout == torch.strided
        return value.untyped_storage().data_ptr() if dense else None

    return address(result) not in map(address, arguments)
