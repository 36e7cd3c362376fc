"""Turns the loops and the matrix routines into machine code, and keeps numba's output on disk.

Starting numba takes about a second even when its own cache is warm. So numba compiles a loop once,
for all sizes and dtypes, and later processes load its object code with llvmlite alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import sys
import threading
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from algebra_dsl.kernels.matmul import ROUTINES, Registers, routines_ir
from algebra_dsl.kernels.matvec import VECTOR_ROUTINES, vector_routines_ir

# LLVM is not re-entrant, and a child must not be forked halfway through a compilation.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

_engines: list[llvm.ExecutionEngine] = []  # Machine code lives as long as its engine.
_FOLDER = Path(__file__).parent


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:32].encode()


def _sources() -> bytes:
    return _digest(b"".join(path.read_bytes() for path in sorted(_FOLDER.glob("*.py"))))


# The buffers that this process sizes fit only the loops of the same version.
_IMPORTED_SOURCES = _sources()


@cache
def loop(name: str) -> Callable[..., int]:
    """The function `name` of one of the `*_loops.py`: on integers, without the GIL."""
    with _lock:
        code = _cached_code(name) or _compile_and_cache(name)
        address = load("", code).get_function_address(name)

    def call(*arguments: int) -> int:
        result = ctypes.c_int64()
        _prototype(len(arguments))(address)(ctypes.addressof(result), 0, *arguments)
        return result.value

    return call


@cache
def _prototype(arguments: int) -> Callable[[int], Callable[..., None]]:
    """That of `stacks.compile_loop`."""
    return cache(ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (2 + arguments)))


@cache
def routines(size: int, item_bytes: int) -> tuple[int, ...]:
    """The addresses of `ROUTINES` for one matrix size and dtype."""
    with _lock:
        engine = load(routines_ir(size, item_bytes, vector_registers()))
        return tuple(engine.get_function_address(name) for name in ROUTINES)


@cache
def vector_routines(size: int, item_bytes: int) -> tuple[int, ...]:
    """The same for `VECTOR_ROUTINES`."""
    with _lock:
        engine = load(vector_routines_ir(size, item_bytes, vector_registers()))
        return tuple(engine.get_function_address(name) for name in VECTOR_ROUTINES)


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


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*_host(), reloc=relocation, jit=True)


def load(ir: str, object_code: bytes = b"") -> llvm.ExecutionEngine:
    """Compiles LLVM IR for this processor, and makes it and `object_code` callable."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(ir), _machine())
    if object_code:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    _engines.append(engine)
    return engine


def _cached_code(name: str) -> bytes | None:
    for path in _cache_paths(name):
        # A missing or damaged file only costs a compilation.
        with contextlib.suppress(OSError):
            digest, _, code = path.read_bytes().partition(b"\n")
            if digest == _digest(code):
                return code
    return None


def _compile_and_cache(name: str) -> bytes:
    if _sources() != _IMPORTED_SOURCES:
        raise RuntimeError("algebra_dsl was changed on disk while in use: restart Python")
    _announce_compilation()
    # These import numba.
    from algebra_dsl.kernels import letter_loops, stacks, state_loops, trace_loops, word_loops

    loops = vars(letter_loops) | vars(state_loops) | vars(trace_loops) | vars(word_loops)
    ir, mangled_name = stacks.compile_loop(loops[name])
    module = llvm.parse_assembly(ir)
    module.get_function(mangled_name).name = name
    code = _machine().emit_object(module)
    for path in _cache_paths(name):
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(_digest(code) + b"\n" + code)
            draft.replace(path)
            break
    return code


@cache
def _announce_compilation() -> None:
    """Once in a process: the pause would otherwise look like a hang."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):
            message = "compiling native loops for this machine: a few seconds, on first use only"
            print(message, file=sys.stderr, flush=True)


def _cache_paths(name: str) -> list[Path]:
    """Where numba itself would look, best first."""
    key = _digest(
        repr((_IMPORTED_SOURCES, llvmlite.__version__, llvm.get_process_triple(), _host())).encode()
    )
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        folders = [Path(chosen)]
    else:
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folders = [_FOLDER / "__pycache__", Path(user_cache, "algebra_dsl")]
    return [folder / f"{name}-{key.decode()}.loop" for folder in folders]
