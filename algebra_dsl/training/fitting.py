"""`fit`: from a model and examples to a trained model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.laws.loss import law_loss
from algebra_dsl.laws.reading import Options, is_about_words
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.trees import tensor_list, tensors_of
from algebra_dsl.training.attempts import FitResult, Job, run_job
from algebra_dsl.training.from_laws import NoData
from algebra_dsl.training.loop import fresh_casts
from algebra_dsl.training.objective import AddedLaws
from algebra_dsl.training.operations.codec import Codec, is_collection
from algebra_dsl.training.operations.entries import EntryProblem, takes_entries
from algebra_dsl.training.operations.examples import ExampleProblem
from algebra_dsl.training.operations.terms import TermProblem
from algebra_dsl.training.operations.truth import read_pools
from algebra_dsl.training.problem import LawsAlone, Problem
from algebra_dsl.training.reading import holds_pairs
from algebra_dsl.training.sets.problem import SetProblem, takes_sets
from algebra_dsl.training.supervised import Supervised, read_problem


def fit(
    model: nn.Module,
    inputs: Any = None,
    targets: Any = None,
    *,
    task: str | None = None,
    loss: str | Callable[[Any, Any], Tensor] | None = None,
    laws: Any = None,
    law_weight: float = 1.0,
    outputs: Any = None,
    letters: Iterable[int] | None = None,
    per_position: bool | None = None,
    invariances: Any = None,
    examples: Mapping[str, Any] | None = None,
    operations: Mapping[str, Any] | None = None,
    encoder: Any = None,
    decoder: Any = None,
    sizes: int | tuple[int, int] | None = None,
    adapt: bool | int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    validation: Any = None,
    weight_decay: float | None = None,
    clip: float | None = None,
    patience: int | None = None,
    optimizer: str | None = None,
    separation: float | None = None,
    restarts: int | None = None,
    goal: float | None = None,
    polish: bool | None = None,
    seed: int | None = None,
    progress: bool = True,
    **unknown: Any,
) -> FitResult:
    """Train any module in place, and leave it in eval mode.

    The rate rises and falls once, and the optimizer is AdamW or SOAP. The page on training
    describes every keyword, with its default.

    Args:
        model: any `nn.Module`. A compiled model, or the result of `ad.interpret`, also learns its
            own laws.
        inputs: whatever the model takes, one example in each row; a pandas or polars frame; or a
            `Dataset`, `DataLoader`, list or generator of pairs `(input, target)`.
        targets: numbers `[n, out]`, class labels `[n]`, or a label for each position.
        task, loss: `"regression"` or `"classification"`; and the name of a loss, or a function
            of the outputs and the targets. By default the targets decide.
        laws, law_weight, outputs, letters, per_position, invariances: more laws, whose
            `ad.law_loss` on each batch is added with that weight.
        examples, operations, encoder, decoder, sizes, adapt: to learn the operations of a theory
            on latents, from examples of them or from functions that compute them.
        epochs, steps, batch, rate, weight_decay, clip, patience, optimizer: how long and how fast
            to train. They override a compiled model's `train` line, as the next settings do.
        validation: the share to hold out, or the examples themselves.
        separation, restarts, goal, polish: what to do against collapse and poor results, and
            whether to make learned relations exact at the end.
        seed: fixes the split, the batches and every other draw.
        progress: whether to report progress on standard error.
        unknown: any other keyword is refused, with the nearest name.

    >>> net, x = torch.nn.Linear(2, 1), torch.randn(200, 2)
    >>> swap = ad.action("Cyclic(2)", a=lambda x: x.flip(-1))
    >>> result = fit(net, x, x.sum(1), laws=swap, epochs=30, rate=0.3, progress=False)
    >>> result.metrics["validation_mse"] < 0.01
    True
    """
    require_module(model, "fit")
    is_data = (
        isinstance(validation, Mapping | Iterator)
        or is_collection(validation)
        or holds_pairs(validation)
    )
    keywords = _given(
        epochs=epochs, steps=steps, batch=batch, rate=rate, weight_decay=weight_decay, clip=clip,
        validation=None if is_data else validation, patience=patience, separation=separation,
        restarts=restarts, goal=goal, polish=polish, optimizer=optimizer,
    ) | unknown  # fmt: skip
    on_latents = _given(
        examples=examples, operations=operations, encoder=encoder, decoder=decoder, sizes=sizes,
        adapt=adapt,
    )  # fmt: skip
    of_laws = _given(
        outputs=outputs, letters=letters, per_position=per_position, invariances=invariances
    )
    for name in of_laws if laws is None else ():
        raise AlgebraError(f"`{name}` belongs to `laws`, and there are none")
    settings = (model.settings if isinstance(model, Model) else TrainSettings()).override(
        **keywords
    )
    seed, held_out = _read_seed(model, seed), validation if is_data else None
    with seeded(seed), fresh_casts(), torch.inference_mode(False):
        problem: Problem
        if isinstance(model, Model) and inputs is None and targets is None and not on_latents:
            for name in _given(validation=validation, task=task, loss=loss, laws=laws):
                raise AlgebraError(f"without examples there is no `{name}`", hint="Leave it out.")
            return run_job(Job(NoData(model), settings, seed), progress)
        if examples is not None and isinstance(model, Model) and takes_entries(model):
            others = _given(inputs=inputs, targets=targets, task=task, loss=loss, laws=laws)
            for name in (others | on_latents).keys() - {"examples"}:
                raise AlgebraError(f"the `examples` of a table are numbers, and take no `{name}`")
            problem = EntryProblem(model, examples, held_out, settings, seed)
            return run_job(Job(problem, settings, seed), progress)
        if takes_sets(model):
            for name in on_latents | _given(laws=laws):
                raise AlgebraError(f"a model of particles is trained without `{name}`")
            problem = SetProblem(model, inputs, targets, held_out, task, loss, settings, seed)
            return run_job(Job(problem, settings, seed), progress)
        if on_latents or (_has_latents(model) and targets is None and not holds_pairs(inputs)):
            for name in _given(targets=targets, task=task, laws=laws):
                message = "with `operations` or `examples`, the targets are computed or among them"
                raise AlgebraError(message, hint=f"Give no `{name}`.")
            has_length = bool({"epochs", "steps"} & {*settings.written})
            problem = _on_latents(
                model, inputs, held_out, loss, settings, has_length, seed, **on_latents
            )
            return run_job(Job(problem, settings, seed, AddedLaws(weight=law_weight)), progress)
        problem = read_problem(model, inputs, targets, held_out, task, loss, settings, seed)
        if keywords.get("validation") and not problem.validates and targets is None:
            message = f"no share of this {type(inputs).__name__} can be held out"
            raise AlgebraError(message, hint="Pass a second one as `validation`.")
        problem.law_loss = None if laws is None else _law_loss(problem, laws, **of_laws)
        return run_job(
            Job(problem, settings, seed, AddedLaws(problem.law_loss, law_weight)), progress
        )


def require_module(model: Any, verb: str) -> None:
    if not isinstance(model, nn.Module):
        raise AlgebraError(
            f"`{verb}` takes a compiled model or an nn.Module, not a {type(model).__name__}",
            hint='Compile one with `ad.load("model.alg").compile()`.',
        )


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _read_seed(model: nn.Module, seed: Any) -> int:
    if seed is None:
        return model.origin.seed if isinstance(model, Model) else 0
    return require_count("seed", seed, least=0)


def _has_latents(model: nn.Module) -> bool:
    if isinstance(model, Model):
        return model.algebra.widths is not None
    return isinstance(model, Interpretation)


def _on_latents(
    model: nn.Module,
    elements: Any,
    held_out: Any,
    loss: Any,
    settings: TrainSettings,
    has_length: bool,
    seed: int,
    *,
    examples: Any = None,
    operations: Any = None,
    encoder: Any = None,
    decoder: Any = None,
    sizes: Any = None,
    adapt: Any = None,
) -> Problem:
    codec = Codec(model, encoder, decoder)
    shared = {"loss": loss, "adapt": adapt, "has_length": has_length, "seed": seed}
    validation = float(settings.validation) if held_out is None else held_out
    if examples is not None:
        for name in _given(elements=elements, operations=operations, sizes=sizes):
            message = f"`examples` hold their own results, so they take no `{name}`"
            raise AlgebraError(
                message, hint="Give either `examples`, or elements and `operations`."
            )
        return ExampleProblem(codec, examples, validation, **shared)
    if operations is None and isinstance(model, Interpretation):
        for name in _given(validation=held_out, loss=loss, decoder=decoder, sizes=sizes):
            message = f"without `examples` or `operations` there is no task, and so no `{name}`"
            raise AlgebraError(message, hint="Leave it out.")
        pools = read_pools(codec, elements, "latents")
        return LawsAlone(model, {sort: x.latents for sort, x in pools.items()}, settings.batch)
    return TermProblem(codec, elements, operations, validation, sizes, settings.batch, **shared)


def _law_loss(
    problem: Supervised, laws: Any, per_position: bool | None = None, **keywords: Any
) -> Callable[[Any, Any], Tensor]:
    """The public `law_loss`, as a function of a batch of inputs and their outputs."""
    if per_position is None:
        inputs, *_ = next(problem.encoding.pieces(*problem.training.sample(1)[0]))
        of_words = is_about_words(laws, Options(inputs, keywords.get("outputs")))
        per_position = of_words and _has_positions(problem)
    if "letters" in keywords:
        keywords["letters"] = list(keywords["letters"])
    function = problem.encoding.function(per_position)
    is_computed = function == problem.encoding.function(problem.schema.per_position)

    def loss(inputs: Any, outputs: Any) -> Tensor:
        computed = outputs if is_computed else None
        return law_loss(
            function, laws, inputs, per_position=per_position, computed=computed, **keywords
        )

    return loss


def _has_positions(problem: Supervised) -> bool:
    """Whether a function of words has an output for each position, as its targets do."""
    if problem.schema.per_position:
        return True
    ((inputs, targets),) = problem.training.sample(1)
    words, parts = tensors_of(inputs).get(""), tensor_list((targets, problem.outline))
    aligned = words is not None and all(part.shape[1:2] == words.shape[1:2] for part in parts)
    # Outputs [batch, n] for words of n letters could be either, and are taken as a whole.
    return aligned and any(part.ndim > 2 for part in parts)
