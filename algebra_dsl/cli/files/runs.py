"""A run of training that lives in a folder: checkpoints as it goes, and the model at its end."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from algebra_dsl.compiler import Model, load_model
from algebra_dsl.compiler.saving import MANIFEST
from algebra_dsl.errors import AlgebraError
from algebra_dsl.outputs import is_draft
from algebra_dsl.symbolic import Budget, Engine, count_leaks
from algebra_dsl.training.attempts import Job, run_job
from algebra_dsl.training.checkpoint import FILE_NAME, Checkpoint
from algebra_dsl.training.distributed import announce, from_first_rank
from algebra_dsl.training.loop import Diverged
from algebra_dsl.training.packing import digest
from algebra_dsl.training.ragged import even_parts
from algebra_dsl.training.supervised import Supervised

_LOCK_NAME = ".train.lock"
_OVERLAP_BUDGET = Budget(seconds=2, megabytes=200)
_ON_OVERLAP = """
  On those, the score shows only that new spellings of known elements are handled.
  To score new elements, give `--validation` a file that shares none with the training data.
  `algebra-dsl sample ... --out train.csv --validation held_out.csv` writes such a pair."""


@contextmanager
def claimed_folder(folder: Path, force: bool, resume: bool) -> Iterator[None]:
    """Keep other runs out of `folder`, and refuse one that holds anything before time is spent.

    The system drops the lock when its process ends, so a killed run blocks no later one.
    """
    lock, is_new = FileLock(folder / _LOCK_NAME, blocking=False), not folder.exists()
    try:
        from_first_rank(lambda: _claim(folder, lock, force, resume))
        yield
    finally:
        if lock.is_locked:
            # Before the release, or this could remove the next run's lock. Windows does it itself.
            with suppress(OSError):
                (folder / _LOCK_NAME).unlink()
            lock.release()
            if is_new:
                with suppress(OSError):
                    folder.rmdir()  # If the run left nothing in it.


def train_into(job: Job, folder: Path, force: bool, resume: bool) -> dict[str, Any]:
    """The metrics. A model that is in `folder` stays whole until the new one is saved."""
    problem, model = job.problem, job.problem.model
    assert isinstance(model, Model)
    examples, classes = [], None
    if isinstance(problem, Supervised):
        feeds = filter(None, (problem.training, problem.validation))
        examples, classes = [feed.sample(sys.maxsize)[0] for feed in feeds], problem.schema.classes
    tensors = [part[1:] for each in examples for part in even_parts(*each)]
    identity = {
        "model text": digest([model.name, model.spec.span.source.text, str(model.theory)]),
        **{f"argument `{name}`": value for name, value in model.arguments.items()},
        "data": digest([tensors, classes]),
        "seed": job.seed,
        "dtype": str(model.algebra.anchor.dtype),
        **{f"`{name}`": value for name, value in asdict(job.settings).items() if name != "written"},
    }
    run = digest(identity)
    if resume and (finished := from_first_rank(lambda: _finished_metrics(folder, run, force))):
        announce(f"{folder} holds the finished run already")
        return finished
    checkpoint = Checkpoint(folder, resume)
    checkpoint.open(identity)
    if resume:
        announce(f"resuming {folder}" if checkpoint.state else "no checkpoint yet; starting anew")
    overlap = from_first_rank(lambda: _report_overlap(model, *(inputs for inputs, _ in examples)))
    try:
        metrics = run_job(job, checkpoint=checkpoint).metrics
    except Diverged:
        # Resuming would only meet the same NaN.
        checkpoint.remove()
        raise
    metrics.update(validation_overlap=overlap, run=run)
    from_first_rank(lambda: model.save(folder))
    checkpoint.remove()
    return metrics


def _claim(folder: Path, lock: FileLock, force: bool, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise AlgebraError(f"{folder} exists and is not a folder", hint="Give another `--out`.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        hint = "Give another `--out`, or wait until that run has ended."
        raise AlgebraError(f"another `train` is writing to {folder}", hint=hint) from None
    except OSError as error:
        raise AlgebraError(f"cannot write to {folder}: {error.strerror or error}") from None
    if not force:
        _require_free(folder, resume)
    for path in filter(is_draft, folder.iterdir()):  # From a kill in the middle of a write.
        path.unlink(missing_ok=True)


def _require_free(folder: Path, resume: bool) -> None:
    unfinished, finished = (folder / FILE_NAME).exists(), (folder / MANIFEST).exists()
    if resume and (unfinished or finished):
        return
    if unfinished:
        hint = "Add `--resume` to go on with it, or `--force` to start over."
        raise AlgebraError(f"{folder} exists and holds an unfinished run", hint=hint)
    if any(not is_draft(path) and path.name != _LOCK_NAME for path in folder.iterdir()):
        hint = "Give another `--out`, or add `--force` to replace the model there."
        raise AlgebraError(f"{folder} exists already", hint=hint)


def _finished_metrics(folder: Path, run: str, force: bool) -> dict[str, Any] | None:
    """The metrics of the model in `folder`, if it is the end of this same run."""
    if (folder / FILE_NAME).exists() or not (folder / MANIFEST).exists():
        return None
    try:
        metrics = load_model(folder).record.metrics
    except AlgebraError:
        if force:
            return None
        raise
    if metrics.get("run") == run:
        return metrics
    if force:
        return None
    raise AlgebraError(
        f"cannot resume {folder}: it holds a finished run with other data or settings",
        hint="Give another `--out`, or add `--force` to replace it.",
    )


def _report_overlap(model: Model, training: Any = None, validation: Any = None) -> int | None:
    if validation is None or training.is_floating_point():
        return None
    batches = ([part.cpu().numpy() for _, part in even_parts(x)] for x in (training, validation))
    count = count_leaks(Engine(model.theory, _OVERLAP_BUDGET), *batches)
    words, theory = f"{len(validation):,} validation words", model.theory.name
    if count is None:
        announce(f"it is unknown how many of the {words} equal a training word in {theory}")
    elif count:
        announce(f"{count:,} of {words} equal a training word in {theory}{_ON_OVERLAP}")
    return count
