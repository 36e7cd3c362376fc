"""`law_loss`: how far any model is from any kind of law, as a scalar with a gradient."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.reading import Options, read_claim


def law_loss(
    model: Any,
    laws: Any = None,
    inputs: Any = None,
    *,
    outputs: Any = None,
    per_position: bool = False,
    letters: Iterable[int | str] | None = None,
    invariances: Any = (),
    latents: Any = None,
    computed: Any = None,
    rng: torch.Generator | None = None,
) -> Tensor:
    """A scalar to add to your loss: the mean squared error of the laws, on cases drawn at random.

    It reads its arguments as `check` does.

    Args:
        model: a function or module of a batch. Without `laws`, a compiled model or the result
            of `ad.interpret`, whose own laws are meant.
        laws: an action, or a theory such as `"Sym(5)"` or `"SO(3)"`. A theory means its
            relations if the inputs are words, and otherwise it acts on them.
        inputs: a batch, which needs no labels. Words are an integer tensor `[batch, length]`,
            or a list. One relation is applied at a random place in each.
        outputs: under an action, how the group moves the outputs. By default they stay put.
        per_position: whether the function of words returns `[batch, length, ...]`, with an
            output after every letter.
        letters: the only letters to feed a function of words. By default they are the
            generators, and whichever inverses and padding `inputs` holds.
        invariances: what else should leave the output for a word unchanged, as for `check`.
        latents: for operations, the values to draw the variables from, one in each row.
        computed: under an action, `model(inputs)` if you have it, which saves a forward pass.
        rng: a CPU generator for the draws on words and actions, in place of torch's own.

    >>> turns = ad.action("Cyclic(4)", a=lambda x: x.rot90(1, (-2, -1)))
    >>> images = torch.randn(8, 5, 5)
    >>> law_loss(torch.relu, turns, images, outputs=turns)
    tensor(0.)
    >>> law_loss(lambda words: words.sum(1).float(), "Braid(3)", [[1, 2], [2, 1]] * 8) > 0
    tensor(True)
    """
    if isinstance(laws, Tensor) and inputs is None:
        laws, inputs = None, laws
    options = Options(
        inputs, outputs, latents, per_position or None, letters, invariances or None, None, computed
    )
    if laws is None:
        options.allow("a model's own laws", "inputs", "latents")
        if not hasattr(model, "law_loss"):
            raise AlgebraError(
                f"a {type(model).__name__} has no laws of its own",
                hint='Name them, as in `law_loss(net, "Sym(5)", words)`.',
            )
        return model.law_loss(inputs if latents is None else latents)
    if inputs is None:
        raise AlgebraError("`law_loss` needs a batch of `inputs` on which to try the laws")
    return read_claim(model, laws, options, trains=True).loss(rng)
