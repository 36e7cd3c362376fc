"""The most arithmetic that one core can do, to hold a kernel's rate against."""

import ctypes

import torch

from algebra_dsl.kernels import jit
from benchmarks.timing import best_time

_ROUNDS = 1_000_000


def peak_flops() -> float:
    """The float32 rate on independent multiply-adds that never leave the registers."""
    registers = jit.vector_registers()
    lanes = registers.width_bytes // 4 * (registers.count // 4)
    engine = jit.load(_spin_ir(f"<{lanes} x float>"))
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
    memory = torch.zeros(3, lanes)
    return 2 * _ROUNDS * memory.numel() / best_time(lambda: spin(memory.data_ptr()), 20)


def _spin_ir(vector: str) -> str:
    """Three long vectors, which fill three quarters of the registers, each take x += x x."""
    starts = steps = stores = phis = ""
    for k in range(3):
        starts += f"%at{k} = getelementptr {vector}, {vector}* %memory, i64 {k}\n"
        starts += f"%start{k} = load {vector}, {vector}* %at{k}, align 4\n"
        phis += f"%x{k} = phi {vector} [%start{k}, %entry], [%next{k}, %body]\n"
        steps += f"%square{k} = fmul contract {vector} %x{k}, %x{k}\n"
        steps += f"%next{k} = fadd contract {vector} %square{k}, %x{k}\n"
        stores += f"store {vector} %next{k}, {vector}* %at{k}, align 4\n"
    return f"""
        define void @spin({vector}* %memory) {{
        entry:
            {starts}
            br label %body
        body:
            %round = phi i64 [0, %entry], [%following, %body]
            {phis}{steps}
            %following = add i64 %round, 1
            %more = icmp slt i64 %following, {_ROUNDS}
            br i1 %more, label %body, label %end
        end:
            {stores}
            ret void
        }}"""
