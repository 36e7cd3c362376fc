"""The built-in calls of a model block: what builds each, and which arguments it takes.

This imports no torch, so that the editor can read it. A builder takes the names of its arguments
from here, and may hold their values to narrower limits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_LABELS, MAX_MATRIX_SIZE, MAX_STATES, MAX_TABLE_SIZE
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import Call

ENTRY_POINT_GROUP = "algebra_dsl.algebras"

Reader = Callable[[Arguments, str], object]
"""Raises if the argument is wrong."""

ANY: Reader = Arguments.expression
ALGEBRA: Reader = partial(Arguments.expression)
FLOW: Reader = partial(Arguments.expression)
SPACE: Reader = partial(Arguments.expression)
_COUNT: Reader = Arguments.integer
_COUNTS: Reader = Arguments.integers
_FLAG: Reader = Arguments.flag


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]

    def __call__(self, arguments: Arguments, name: str) -> str:
        return arguments.choice(name, self.choices)


@dataclass(frozen=True)
class Signature:
    summary: str
    readers: Mapping[str, Reader] = field(default_factory=dict)
    """In positional order."""
    required: tuple[str, ...] = ()
    of_theory: Callable[[Theory], Iterable[str]] | None = None
    """Further arguments, which the theory names."""
    defines: bool = False
    """Whether a further argument may define a name that the others use."""
    needs_words: bool = False
    needs_operations: bool = False
    """Whether each operation is a required argument."""
    builder: str = ""
    """Of an algebra. It is named and not imported, so that a model pays only for those it uses."""


def _count(least: int = 1, most: int = MAX_MATRIX_SIZE) -> Reader:
    return partial(Arguments.integer, least=least, most=most)


def even_size(arguments: Arguments, name: str) -> int:
    size = arguments.integer(name, least=2, most=MAX_MATRIX_SIZE)
    if size % 2:
        hint = f"Each plane takes two dimensions: write {name}={size + 1}."
        raise AlgebraError(f"`{name}` must be even", arguments.span(name), hint)
    return size


def _generators(theory: Theory) -> Iterable[str]:
    return (*theory.generators, "generators")


def _sorts(theory: Theory) -> Iterable[str]:
    return (sort.name for sort in theory.sorts)


def _operations(theory: Theory) -> Iterable[str]:
    return (operation.name for operation in theory.operations)


_ACTIVATION = Choice(("relu", "gelu", "silu", "sigmoid", "tanh", "softsign", "linear"))

ALGEBRAS = {
    "matrices": Signature(
        "a learned matrix for each generator",
        {
            "dim": _count(),
            "channels": _COUNT,
            "hidden": _COUNTS,
            "activation": _ACTIVATION,
            "orthogonal": _FLAG,
            "determinant": ANY,
            "scale": Arguments.number,
        },
        ("dim",),
        needs_words=True,
        builder="words.matrices:build",
    ),
    "representation": Signature(
        "exact matrices, found or given",
        {"dim": ANY},
        of_theory=_generators,
        defines=True,
        needs_words=True,
        builder="words.representation:build",
    ),
    "rotations": Signature(
        "generators that turn the same planes",
        {"dim": even_size, "frequencies": ANY, "period": _COUNTS, "base": ANY, "learned": _FLAG},
        ("dim",),
        needs_words=True,
        builder="words.rotations:build",
    ),
    "local": Signature(
        "braids by an R-matrix",
        {"R": ANY, "dim": _COUNT},
        ("R",),
        defines=True,
        needs_words=True,
        builder="words.local:build",
    ),
    "blocks": Signature(
        "algebras of words, side by side", needs_words=True, builder="words.blocks:build"
    ),
    "directional": Signature(
        "tiles joined along axes",
        {"channels": _COUNT},
        of_theory=_operations,
        needs_operations=True,
        builder="words.directional:build",
    ),
    "vectors": Signature(
        "a formula for each operation",
        {"dim": ANY},
        of_theory=lambda theory: (*_operations(theory), *_sorts(theory)),
        needs_operations=True,
        builder="latents.vectors:build",
    ),
    "networks": Signature(
        "a perceptron for each operation",
        {"dim": _COUNT, "hidden": _COUNTS, "activation": _ACTIVATION, "symmetric": ANY},
        of_theory=_sorts,
        builder="latents.networks:build",
    ),
    "transport": Signature(
        "another algebra, carried through an invertible flow",
        {"base": ALGEBRA, "flow": FLOW, "dim": _COUNT},
        ("base",),
        builder="latents.transport:build",
    ),
    "convolution": Signature(
        "convolutions on a Lie group",
        {
            "base": ALGEBRA,
            "channels": _COUNTS,
            "features": _count(0, 2**16),
            "neighbours": _COUNT,
            "window": _COUNT,
            "lift": Choice(("frames", "sampled", "exp", "position", "learned")),
            "samples": _COUNT,
            "basis": _COUNT,
            "hidden": _COUNT,
            "pool": Choice(("mean", "sum", "max")),
        },
        ("base",),
        builder="groups.convolution:build",
    ),
    "equivariant": Signature(
        "a network whose output moves with its input",
        {"inputs": SPACE, "outputs": SPACE, "hidden": SPACE},
        ("inputs", "outputs"),
        defines=True,
        builder="groups.equivariant:build",
    ),
    "particles": Signature(
        "an equivariant network on sets of any size",
        dict.fromkeys(("position", "inputs", "outputs", "totals"), SPACE)
        | {"cutoff": Arguments.number, "hidden": _COUNTS, "edges": SPACE},
        defines=True,
        builder="groups.particles:build",
    ),
    "table": Signature(
        "a finite table for each operation",
        {"size": _count(most=MAX_TABLE_SIZE)},
        ("size",),
        builder="finite.table:build",
    ),
    "tensors": Signature(
        "a learned matrix for each box of a diagram",
        {"dim": _count()},
        ("dim",),
        builder="diagrams.tensors:build",
    ),
    "automaton": Signature(
        "letters that move a state",
        {"states": _count(most=MAX_STATES), "labels": _count(2, MAX_LABELS)},
        ("states",),
        needs_words=True,
        builder="finite.automaton:build",
    ),
}
LIE_ALGEBRAS = {
    "matrices": Signature(
        "a learned matrix for each generator",
        {"dim": _COUNT},
        ("dim",),
        builder="groups.lie:build_matrices",
    ),
    "representation": Signature(
        "exact matrices, found or given",
        {"dim": _COUNT, "compact": _FLAG},
        of_theory=_generators,
        builder="groups.lie:build_representation",
    ),
}
RING_ALGEBRAS = {
    "matrices": Signature(
        "a learned matrix for each generator",
        {"dim": _count(), "channels": _COUNT, "scale": Arguments.number},
        ("dim",),
        builder="rings.matrices:build",
    ),
    "representation": Signature(
        "exact matrices, found or given",
        {"dim": ANY, "complex": ANY},
        of_theory=_generators,
        defines=True,
        builder="rings.representation:build",
    ),
}
FLOWS = {
    "coupling": Signature(
        "additive or affine couplings",
        {
            "layers": _count(0),
            "hidden": _COUNTS,
            "activation": _ACTIVATION,
            "affine": _FLAG,
            "linear": _FLAG,
            "scale": _FLAG,
        },
    ),
    "linear": Signature("an invertible matrix"),
    "scale": Signature("a factor for each coordinate"),
}
READOUTS = {
    "linear": Signature("one linear map", {"out": _COUNT, "bias": _FLAG}, ("out",)),
    "mlp": Signature(
        "a perceptron",
        {"hidden": _COUNTS, "out": _COUNT, "bias": _FLAG, "activation": _ACTIVATION},
        ("out",),
    ),
}
INVARIANTS = {
    "conjugation": Signature("traces of powers", {"powers": ANY}),
    "markov": Signature("invariants of a braid's closure"),
}
ADDED_LAWS = ("equivariance", "all_relations", "relative_position", "permutations", "translations")
"""Those that an algebra may add to the ledger."""


def algebras_for(theory: Theory | None) -> Mapping[str, Signature]:
    return ALGEBRAS | {"lie": LIE_ALGEBRAS, "ring": RING_ALGEBRAS}.get(
        theory.kind if theory else "", {}
    )


def parameters_of(call: Call, theory: Theory) -> list[str]:
    """Of the built-in algebra that `call` names, in positional order."""
    signature = algebras_for(theory)[call.name]
    named = signature.of_theory(theory) if signature.of_theory else ()
    return list(dict.fromkeys([*signature.readers, *named]))
