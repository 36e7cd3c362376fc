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


def own_share(batch: Tensor) -> tuple[Tensor, float]:
    """This process's part of a batch, and the factor for its mean loss.

    With these factors, the average over the processes is the mean over the whole batch.
    """
    world = world_size()
    share = batch[rank() :: world]
    # Every process must take part in every step, so one without examples repeats one for nothing.
    return share if len(share) else batch[:1], len(share) * world / len(batch)


def average(value: Tensor) -> float:
    dtype = torch.promote_types(value.dtype, torch.float32)
    total = value.detach().to(_meeting_place(), dtype, copy=True)
    dist.all_reduce(total)
    return float(total) / world_size()


def from_first_rank(compute: Callable[[], Any]) -> Any:
    """What `compute` gives in rank 0, so that all ranks decide alike. See `pack` for the types.

    Where it refuses its input, they all do.
    """
    if world_size() == 1:
        return compute()
    content = bytearray(pack(_compute_alone(compute)) if rank() == 0 else b"")
    device = _meeting_place()
    size = torch.tensor(len(content), device=device)
    dist.broadcast(size, 0)
    buffer = torch.frombuffer(content.ljust(int(size)), dtype=torch.uint8).to(device)
    dist.broadcast(buffer, 0)
    outcome = unpack(buffer.cpu().numpy().tobytes())
    if "refusal" in outcome:
        raise AlgebraError(outcome["refusal"], hint=outcome["hint"])
    return outcome["value"]


def _compute_alone(compute: Callable[[], Any]) -> dict[str, Any]:
    """The other ranks are waiting, so any training within `compute` must not call on them."""
    token = _alone.set(True)
    try:
        return {"value": compute()}
    except AlgebraError as error:
        return {"refusal": error.message, "hint": error.hint}
    finally:
        _alone.reset(token)


def _meeting_place() -> torch.device:
    """Where tensors must be for a collective. A group that has only NCCL takes none on the CPU."""
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    # A device without a number is the current one, which NCCL's users set for each process.
    return torch.device("cpu" if "cpu" in kinds else kinds[0])


def _joined() -> bool:
    return not _alone.get() and dist.is_available() and dist.is_initialized()
