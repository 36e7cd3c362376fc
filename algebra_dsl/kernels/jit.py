"""Turns the loops and the matrix routines into machine code, and keeps numba's output on disk.

Starting numba takes about a second even when its own cache is warm. So numba only writes the LLVM
IR of a loop, once for all sizes and dtypes, and later processes load that with llvmlite alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import threading
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from algebra_dsl.kernels.matmul import ROUTINES, Registers, routines_ir

# LLVM is not re-entrant, and a child must not be forked halfway through a compilation.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

_engines: list[llvm.ExecutionEngine] = []  # Machine code lives as long as its engine.
_NEVER_CALLED = 1


@cache
def loop(name: str) -> Callable[..., int]:
    """The function `name` of loops.py, compiled. It takes integers and releases the GIL."""
    with _lock:
        module = _cached_module(name) or _compile_and_cache(name)
        arguments = [ctypes.c_int64] * len(list(module.get_function(name).arguments))
        address = load(module).get_function_address(name)
    return ctypes.CFUNCTYPE(ctypes.c_int64, *arguments)(address)


@cache
def routines(size: int, item_bytes: int) -> tuple[int, ...]:
    """The addresses of `ROUTINES` for one matrix size and dtype."""
    with _lock:
        engine = load(llvm.parse_assembly(routines_ir(size, item_bytes, vector_registers())))
        return tuple(engine.get_function_address(name) for name in ROUTINES)


def vector_registers() -> Registers:
    """Only speed depends on this: LLVM splits vectors that the processor cannot hold."""
    features = _host()[1].split(",")
    if "+avx512f" in features:
        return Registers(64, 32)
    if "+avx" in features:
        return Registers(32, 16)
    return Registers(16, 16 if "+sse2" in features else 32)


@cache
def _host() -> tuple[str, str]:
    """The processor's name and features."""
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features on every system.
        return "generic", ""


def load(module: llvm.ModuleRef) -> llvm.ExecutionEngine:
    """Compiles `module` for this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    machine = target.create_target_machine(*_host(), reloc=relocation, jit=True)
    engine = llvm.create_mcjit_compiler(module, machine)
    for function in module.functions:
        # numba's wrapper names its runtime in the handler of exceptions, which no loop raises.
        if function.is_declaration and function.name.startswith(("numba_", "NRT_", "Py")):
            engine.add_global_mapping(function, _NEVER_CALLED)
    engine.finalize_object()
    _engines.append(engine)
    return engine


def _cached_module(name: str) -> llvm.ModuleRef | None:
    for path in _cache_paths(name):
        # A missing or damaged file only costs a compilation.
        with contextlib.suppress(OSError):
            digest, _, bitcode = path.read_bytes().partition(b"\n")
            if digest == _digest(bitcode):
                return llvm.parse_bitcode(bitcode)
    return None


def _compile_and_cache(name: str) -> llvm.ModuleRef:
    from algebra_dsl.kernels import loops, stacks  # These import numba.

    compiled = stacks.compile_loop(getattr(loops, name))
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = name
    bitcode = module.as_bitcode()
    for path in _cache_paths(name):
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(_digest(bitcode) + b"\n" + bitcode)
            draft.replace(path)
            break
    return module


def _cache_paths(name: str) -> list[Path]:
    """Where numba itself would look, best first."""
    here = Path(__file__).parent
    sources = [(here / file).read_bytes() for file in ("loops.py", "stacks.py", "matmul.py")]
    key = _digest(
        repr((sources, llvmlite.__version__, llvm.get_process_triple(), _host())).encode()
    )
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        folders = [Path(chosen)]
    else:
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folders = [here / "__pycache__", Path(user_cache, "algebra_dsl")]
    return [folder / f"{name}-{key.decode()}.bc" for folder in folders]


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:32].encode()
