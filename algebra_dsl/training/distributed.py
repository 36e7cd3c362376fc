"""Training in several processes. With one process, all of this does nothing."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from algebra_dsl.errors import AlgebraError
from algebra_dsl.training.packing import pack, unpack

_alone = ContextVar("alone", default=False)


def rank() -> int:
    return dist.get_rank() if _joined() else 0


def world_size() -> int:
    return dist.get_world_size() if _joined() else 1


def announce(note: str) -> None:
    """Print to standard error, once for all processes."""
    if rank() == 0:
        print(note, file=sys.stderr)


@contextmanager
def torchrun_group(device: torch.device) -> Iterator[None]:
    """Join the processes that torchrun started, if it did."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ or _joined():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def synchronized(objective: nn.Module) -> nn.Module:
    """`objective`, with its gradients averaged over the processes."""
    if world_size() == 1:
        return objective
    # Weights that only a law with `every=k` reaches are unused at the other steps.
    return nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)


@contextmanager
def alone() -> Iterator[None]:
    """Within this, the process works as if there were no others."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def average(value: Tensor) -> Tensor:
    """The mean over the processes, on the device of `value`, so that the host need not wait."""
    if world_size() == 1:
        return value
    total = value / world_size()
    dist.all_reduce(total)
    return total


def numbers_of_all(*numbers: int) -> list[list[int]]:
    """The `numbers` of each rank, in one exchange."""
    table = torch.zeros(world_size(), len(numbers), dtype=torch.int64, device="cpu")
    table[rank()] = torch.tensor(numbers, device="cpu")
    table = table.to(_meeting_place())
    dist.all_reduce(table)
    return table.tolist()


def from_all_ranks(value: Any) -> list[Any]:
    """The `value` of each rank. See `pack` for the types."""
    if world_size() == 1:
        return [value]
    return [_broadcast(value, source) for source in range(world_size())]


def from_first_rank(compute: Callable[[], Any]) -> Any:
    """What `compute` gives in rank 0, so that all ranks decide alike. See `pack` for the types.

    Where it refuses its input, they all do.
    """
    if world_size() == 1:
        return compute()
    outcome = _broadcast(_outcome_alone(compute) if rank() == 0 else None, 0)
    if "refusal" in outcome:
        raise AlgebraError(outcome["refusal"], hint=outcome["hint"])
    return outcome["value"]


def _outcome_alone(compute: Callable[[], Any]) -> dict[str, Any]:
    try:
        with alone():  # The other ranks are waiting.
            return {"value": compute()}
    except AlgebraError as error:
        return {"refusal": error.message, "hint": error.hint}


def _broadcast(value: Any, source: int) -> Any:
    content, device = bytearray(pack(value) if rank() == source else b""), _meeting_place()
    size = torch.tensor(len(content), device=device)
    dist.broadcast(size, source)
    buffer = torch.frombuffer(content.ljust(int(size)), dtype=torch.uint8).to(device)
    dist.broadcast(buffer, source)
    return unpack(buffer.cpu().numpy().tobytes())


def _meeting_place() -> torch.device:
    """Where tensors must be for a collective. A group that has only NCCL takes none on the CPU."""
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    # A device without a number is the current one, which NCCL's users set for each process.
    return torch.device("cpu" if "cpu" in kinds else kinds[0])


def _joined() -> bool:
    return not _alone.get() and dist.is_available() and dist.is_initialized()
