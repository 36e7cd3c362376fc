"""`law_loss`: how far any model is from any kind of law, as a scalar with a gradient."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.actions.loss import action_loss
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.word_loss import as_words, word_loss
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Theory


def law_loss(
    model: Any,
    laws: Any = None,
    inputs: Any = None,
    *,
    outputs: Any = None,
    per_position: bool = False,
    letters: Iterable[int] | None = None,
    latents: Any = None,
    computed: Any = None,
    rng: torch.Generator | None = None,
) -> Tensor:
    """A scalar to add to your loss: the mean squared error of the laws, on cases drawn at random.

    Args:
        model: a function or module of a batch. Without `laws`, a compiled model or the result
            of `ad.interpret`, whose own laws are meant.
        laws: a group or monoid, such as `"Sym(5)"`, for a function of words; or an action.
        inputs: a batch, which needs no labels. Words are an integer tensor `[batch, length]`,
            or a list. One relation is applied at a random place in each.
        outputs: under an action, how the group moves the outputs. By default they stay put.
        per_position: whether the function of words returns `[batch, length, ...]`, with an
            output after every letter.
        letters: the only letters to feed a function of words. By default they are the
            generators, and whichever inverses and padding `inputs` holds.
        latents: for operations, the values to draw the variables from, one in each row.
        computed: under an action, `model(inputs)` if you have it, which saves a forward pass.
        rng: a CPU generator for the draws on words and actions, in place of torch's own.

    >>> turns = ad.action("Cyclic(4)", a=lambda x: x.rot90(1, (-2, -1)))
    >>> images = torch.randn(8, 5, 5)
    >>> law_loss(torch.relu, turns, images, outputs=turns)
    tensor(0.)
    >>> law_loss(lambda words: words.sum(1).float(), "Braid(3)", [[1, 2], [2, 1]]) > 0
    tensor(True)
    """
    if laws is None or (isinstance(laws, Tensor) and inputs is None):
        _refuse_others("a model's own laws", outputs=outputs, letters=letters, computed=computed)
        if not hasattr(model, "law_loss"):
            raise AlgebraError(
                f"a {type(model).__name__} has no laws of its own",
                hint='Name them, as in `law_loss(net, "Sym(5)", words)`.',
            )
        return model.law_loss(next((x for x in (latents, inputs, laws) if x is not None), None))
    if not callable(model):
        raise AlgebraError(f"expected a function or a module, not a {type(model).__name__}")
    if inputs is None:
        raise AlgebraError("`law_loss` needs a batch of `inputs` on which to try the laws")
    if not is_theory(laws):
        _refuse_others("an action", per_position=per_position or None, letters=letters)
        return action_loss(model, laws, inputs, outputs=outputs, computed=computed, rng=rng)
    _refuse_others("a function of words", outputs=outputs, latents=latents)
    theory = _read_theory(laws) if isinstance(laws, str) else laws
    if not (theory.has_words and theory.generators):
        raise AlgebraError(
            f"{theory.name} has no words: it is not a group or monoid with generators",
            hint="For a group that moves data, pass `ad.action(...)`. "
            "For operations, see `ad.interpret`.",
        )
    words = as_words(inputs, theory)
    if isinstance(model, nn.Module) and not isinstance(inputs, Tensor):
        words = words.to(next(model.parameters(), words).device)
    return word_loss(model, theory, words, per_position, letters, rng)


def is_theory(laws: Any) -> bool:
    return isinstance(laws, Theory | str)


_read_theory = lru_cache(maxsize=16)(parse_theory)


def _refuse_others(subject: str, **keywords: Any) -> None:
    for name, value in keywords.items():
        if value is not None:
            raise AlgebraError(f"`{name}` does not apply to {subject}", hint="Leave it out.")
