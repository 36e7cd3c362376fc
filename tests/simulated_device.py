"""A stand-in for Apple's MPS, whose rules are CUDA's and one more: it has no float64.

Within `with SimulatedDevice():`, a tensor that is sent to "mps" stays on the CPU, with a mark on
its storage. Every call to torch is then held to the rules of a real device. The backward pass is
not watched, and nothing is learned about speed or rounding.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("mps", 0)

_ANSWERS = {"device": DEVICE, "is_cpu": False, "is_mps": True}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad"}


class DeviceError(Exception):
    """Not a RuntimeError or TypeError, which the package might take for bad input."""


def _storage(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def is_marked(tensor):
    return hasattr(_storage(tensor), "on_device")


def _mark(tensor):
    if tensor.dtype in (torch.float64, torch.complex128):
        raise DeviceError(f"MPS has no {tensor.dtype}")
    if (storage := _storage(tensor)) is not None:
        storage.on_device = True
    return tensor


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class SimulatedDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name == "_parse_to" or function is torch.device:
            return function(*args, **kwargs)
        if name in ("to", "cpu", "type_as"):
            return self._moved(name, *args, **kwargs)
        # The other argument of `__deepcopy__` is the memo of everything that was copied.
        given = _tensors(args[0] if name == "__deepcopy__" else (args, kwargs))
        on_device = any(map(is_marked, given))
        if (asked := kwargs.get("device")) is not None and torch.device(asked).type != "meta":
            on_device, kwargs["device"] = torch.device(asked).type == DEVICE.type, "cpu"
        elif on_device and name not in _MAY_MIX and not name.startswith("new_"):
            self._refuse_mixing(name, args, kwargs, given)
        if on_device and kwargs.get("generator") is not None:
            raise DeviceError(f"`{name}` on the device was given a generator of the CPU")
        result = function(*args, **kwargs)
        if name in ("copy_", "__set__", "__setitem__"):
            return result
        if name == "grad":  # Each gradient is where its input is.
            pairs = zip(result, _tensors(args[1]), strict=True)
            return tuple(x if x is None or not is_marked(y) else _mark(x.clone()) for x, y in pairs)
        if asked is not None and isinstance(result, Tensor) and is_marked(result) != on_device:
            result = result.clone() if given else result
        for tensor in _tensors(result) if on_device else ():
            _mark(tensor)
        return result

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not is_marked(tensor):
            return value
        return _mark(value) if isinstance(value, Tensor) else _ANSWERS.get(name, value)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            device, dtype = DEVICE if is_marked(args[0]) else args[0].device, args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(
                *(["cpu"] * (name == "cpu") or args), **kwargs
            )
        if device is not None and device.type == "meta":
            return tensor.to(device, dtype)
        on_device = is_marked(tensor) if device is None else device.type == DEVICE.type
        if is_marked(tensor) and dtype in (torch.float64, torch.complex128):
            raise DeviceError(f"MPS cannot cast to {dtype}, even on the way to the CPU")
        result = tensor.to(dtype or tensor.dtype, copy=copy or on_device != is_marked(tensor))
        return _mark(result) if on_device else result

    def _refuse_mixing(self, name, args, kwargs, given):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise DeviceError("a tensor on the device cannot become a NumPy array")
        if name in ("__getitem__", "__setitem__"):
            # Indices may be on the CPU. A value that is assigned to a slice is copied over.
            if not _tensors(args[1]):
                return
            given = _tensors((args[0], args[2:]))
        if any(tensor.ndim and not is_marked(tensor) for tensor in given):
            raise DeviceError(f"`{name}` was given tensors on both the CPU and the device")
