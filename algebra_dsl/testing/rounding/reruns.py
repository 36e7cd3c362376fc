"""Run any torch code again: in float64, and with its numbers moved as rounding might move them."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.func import debug_unwrap
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.claim import CasesRefused, Claim
from algebra_dsl.laws.holdings import array_replacer
from algebra_dsl.nn.precision import is_exact, uncertainty
from algebra_dsl.testing.rounding.nudges import Nudges

Result = TypeVar("Result")

_WIDER = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64),
    torch.complex64: torch.complex128,
}
_CASTS = {"float": "double", "half": "double", "bfloat16": "double", "cfloat": "cdouble"}
_EXITS = {"numpy", "__array__", "tolist", "data_ptr", "__dlpack__"}
"""The calls by which numbers leave torch."""
_ABOUT_SHAPE = {"shape", "size", "dim", "ndim", "numel", "device", "__len__"}
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "rdiv", "truediv", "rtruediv", "radd", "rmul"}
_SPREADING = ("fft_", "linalg_", "matrix_exp", "inverse", "pinverse", "svd")
"""The calls whose results are accurate as a whole, and not entry by entry."""
_PRODUCTS = {
    **dict.fromkeys(("matmul", "rmatmul", "mm", "bmm", "addmm", "baddbmm", "linear"), "matmul"),
    **dict.fromkeys(("einsum", "tensordot", "scaled_dot_product_attention"), "matmul"),
    **{f"conv{kind}{axes}d": "conv" for kind in ("", "_transpose") for axes in (1, 2, 3)},
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), "rnn"),
}
_MOST_KEPT_WEIGHTS = 2**16
_PRODUCT_UNITS = {"tf32": 2.0**-10, "bf16": 2.0**-7}


class Reruns:
    """Of one claim's function: in float64 if it can take that, and else in its own dtype."""

    def __init__(self, claim: Claim[Any]) -> None:
        self.refusal: str | None = None
        """Why a rerun failed, if one did."""
        self.claim, self._widens, self._replaces_arrays = claim, True, False

    def run(
        self,
        compute: Callable[[], Result],
        seed: int | None = None,
        moves_results: bool = False,
        unit: float = uncertainty(torch.float32),
    ) -> tuple[Result | None, Rerun]:
        """None if the function refuses it. The arguments are those of `Rerun`."""
        claim, subject = self.claim, self.claim.subject
        nudges = None if seed is None else Nudges(seed, claim.uncertainty)
        rerun = Rerun(self._widens, nudges, moves_results or not self._widens, unit)
        try:
            claim.subject = self._twin(rerun.array) if self._replaces_arrays else subject
            with rerun.running():
                result = compute()
        except (AlgebraError, CasesRefused) as error:
            # It has run on these cases before, so what it cannot take is the rerun.
            if seed is not None or not self._widens:
                self.refusal = getattr(error, "message", "it refused the words")
                return None, rerun
            self._widens = False
        else:
            if self._replaces_arrays or not rerun.is_blind:
                return result, rerun
            self._replaces_arrays = True
        finally:
            claim.subject = subject
        return self.run(compute, seed, moves_results, unit)

    @cached_property
    def _twin(self) -> Callable[[Callable[[np.ndarray], np.ndarray]], Any]:
        return array_replacer(self.claim.subject)


class Rerun(TorchFunctionMode):
    """Inside it, each tensor from outside is replaced by a copy, so the original never changes.

    That reaches weights, buffers, inputs and what a closure holds, all alike.

    Args:
        widen: whether the copies, and all that is computed from them, are float64.
        nudges: moves each copy by the uncertainty of its own dtype. None moves nothing.
        moves_results: whether every intermediate result is moved as well.
        unit: the uncertainty of Python's numbers in the code.
    """

    def __init__(
        self, widen: bool, nudges: Nudges | None, moves_results: bool, unit: float
    ) -> None:
        super().__init__()
        self.left_torch = False
        """Whether code outside torch was at work."""
        self._widen, self._nudges, self._unit = widen, nudges, unit
        self._moves_results = moves_results
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._mark = object()
        self._reached = False

    @property
    def is_blind(self) -> bool:
        """Whether that code got none of the numbers that are moved."""
        return self.left_torch and not self._reached

    @contextmanager
    def running(self) -> Iterator[None]:
        # Compiled code would be compiled anew for float64.
        eager = "torch._dynamo" in sys.modules
        with torch.compiler.set_stance("force_eager") if eager else nullcontext(), self:
            yield
        # Weights and inputs outlive the run. What does not was made unseen, as by TorchScript.
        originals = [weakref.ref(original) for original, _ in self._copies.values()]
        self._copies.clear()
        self.left_torch |= any(original() is None for original in originals)

    def array(self, values: np.ndarray) -> np.ndarray:
        """What stands in for a NumPy array that the code holds."""
        tensor = torch.from_numpy(np.array(values))
        self._reached |= _has_fractions(tensor)
        return self._copy(tensor).numpy()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, given = getattr(func, "__name__", ""), args
        if (
            name in _ABOUT_SHAPE
            or getattr(getattr(func, "__self__", None), "__name__", "") in _ABOUT_SHAPE
        ):
            return func(*args, **(kwargs or {}))
        args = self._replaced(args)
        kwargs = {key: self._replaced(value) for key, value in (kwargs or {}).items()}
        if name in _EXITS:
            self.left_torch = True
            self._reached = self._reached or _has_fractions(args[0])
        if self._widen and name in _CASTS:
            func = getattr(Tensor, _CASTS[name])
        if self._nudges and name.strip("_") in _ARITHMETIC:
            args = [self._nudges.scalar(x, self._unit) if type(x) is float else x for x in args]
        result = func(*args, **kwargs)
        if isinstance(result, tuple | list):
            for each in result:
                if _is_inexact(each) and not (self._widen and each.dtype in _WIDER):
                    self._marked(each)
        if not _is_inexact(result):
            return result
        if args and result is args[0]:
            # As in `self.table = self.table.to(device)`, which must not store our copy.
            return given[0]
        if self._widen and result.dtype in _WIDER:
            return self._copy(result)
        if self._nudges and self._moves_results and _is_new(result, (*args, *kwargs.values())):
            unit = _result_uncertainty(name, result)
            result = self._nudges.result(result, unit, name.startswith(_SPREADING))
        return self._marked(result)

    def _replaced(self, value: Any) -> Any:
        """`value` with our copies for its tensors, and float64 for its dtypes."""
        if isinstance(value, Tensor):
            # Under `vmap` or `grad`, a tensor is a wrapper of one that we have seen.
            is_ours = vars(value).get("_rerun") is self._mark or _is_wrapped(value)
            if is_ours or not _is_inexact(value):
                return value
            if id(value) in self._copies:
                return self._copies[id(value)][1]
            copy = self._copy(value.detach() if value.is_leaf else value)
            # A wrapped copy would outlive its transform, and large weights are cheap to copy anew.
            is_large = isinstance(value, Parameter) and value.numel() > _MOST_KEPT_WEIGHTS
            if not (is_large or _is_wrapped(copy)):
                copy = copy.requires_grad_() if value.requires_grad and copy.is_leaf else copy
                self._copies[id(value)] = value, copy
            return copy
        if type(value) in (tuple, list):
            return type(value)(map(self._replaced, value))
        return _WIDER.get(value, value) if self._widen and isinstance(value, torch.dtype) else value

    def _copy(self, values: Tensor) -> Tensor:
        if self._widen and values.device.type == "mps":
            raise AlgebraError("this device has no float64")
        copy = values.to(_WIDER.get(values.dtype) if self._widen else None, copy=True)
        if self._nudges and values.layout == torch.strided:
            copy = self._nudges.stored(copy, values)
        return self._marked(copy)

    def _marked(self, values: Tensor) -> Tensor:
        vars(values)["_rerun"] = self._mark
        return values


def _result_uncertainty(name: str, result: Tensor) -> float:
    """A product of float32 keeps fewer bits where the settings of its own kind say so."""
    kind, backends = _PRODUCTS.get(name.strip("_")), torch.backends
    unit = uncertainty(result.dtype.to_real())
    if kind is None or result.dtype != torch.float32 or not (result.is_cpu or result.is_cuda):
        return unit
    owner = (
        backends.mkldnn if result.is_cpu else backends.cuda if kind == "matmul" else backends.cudnn
    )
    return _PRODUCT_UNITS.get(getattr(owner, kind).fp32_precision, unit)


def _is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _is_wrapped(values: Tensor) -> bool:
    return debug_unwrap(values, recurse=False) is not values


def _has_fractions(values: Tensor) -> bool:
    return values.is_complex() or not is_exact(values).all()


def _is_new(result: Tensor, arguments: tuple[Any, ...]) -> bool:
    """False for views and in-place results, which must go on sharing their memory."""

    def address(value: Any) -> int | None:
        dense = isinstance(value, Tensor) and value.layout == torch.strided
        return debug_unwrap(value).untyped_storage().data_ptr() if dense else None

    return result.layout == torch.strided and address(result) not in map(address, arguments)
