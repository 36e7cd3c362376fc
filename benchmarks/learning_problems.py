"""Thirty generated problems for learned representations. Every third is kept for testing.

The labels come from known matrices. A model sees words of up to 8 letters, paths of up to 4 steps
or grids of 4 by 4 cells, and is scored on clean labels of inputs that are four times as long.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy.linalg import block_diag, expm
from scipy.spatial.transform import Rotation
from torch import Tensor

import algebra_dsl as ad

Examples = tuple[Tensor, Tensor]

STRETCH = 4
_LONGEST = {"words": 8, "paths": 4, "grids": 4}
_LONG_EXAMPLES = 500

_TARGETS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "row": lambda matrices: matrices[:, 0],
    "column": lambda matrices: matrices[:, :, 0],
    "origin": lambda matrices: matrices[:, :-1, -1],
    "entries": lambda matrices: matrices.reshape(len(matrices), -1),
    "upper": lambda matrices: matrices[:, *np.triu_indices(matrices.shape[-1], 1)],
    "trace": lambda matrices: matrices.trace(axis1=1, axis2=2)[:, None],
    "distances": lambda matrices: np.abs(matrices[:, :-1, -1]),
}


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    theory: str
    matrices: Any
    target: str
    """A key of `_TARGETS`, or for classification `element` or `point`."""
    dim: int
    count: int
    noise: float = 0.0
    """Relative to the targets' deviation; for classification, the share of random labels."""
    scale: float = 1.0
    inputs: str = "words"
    hidden: int = 0

    @property
    def task(self) -> str:
        return "regression" if self.target in _TARGETS else "classification"

    def source(self, outputs: int, *lines: str) -> str:
        """The model `M`, as a new user would write it."""
        readout = f"mlp(hidden=[{self.hidden}], " if self.hidden else "linear("
        rest = "\n".join([f"readout {readout}out={outputs})", f"task {self.task}", *lines])
        matrices = f"algebra matrices(dim={self.dim})"
        if self.inputs != "grids":
            return f"{self.theory}\nmodel M of G {{\n{matrices}\n{rest}\n}}"
        tiles = "algebra directional(beside=Axes.x, above=Axes.y)"
        axes = f"model Axes of G {{ {matrices} }}"
        return f"{self.theory}\n{axes}\nmodel M of Grid {{\n{tiles}\n{rest}\n}}"

    def examples(self, seed: int) -> tuple[Examples, Examples]:
        """Noisy short examples to learn from, and clean long ones to be scored on."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        longest = _LONGEST[self.inputs]
        short, seen = self._draw(rng.integers(1, longest + 1, self.count), rng)
        long, unseen = self._draw(np.full(_LONG_EXAMPLES, STRETCH * longest), rng)
        labels, truth = np.split(self._labels(np.concatenate([seen, unseen])), [self.count])
        if self.task == "classification":
            wrong = rng.random(self.count) < self.noise
            labels = np.where(wrong, rng.choice(np.unique(labels), self.count), labels)
        else:
            labels = labels + self.noise * labels.var(0).mean() ** 0.5 * rng.normal(
                size=labels.shape
            )
        return (_tensor(short), _tensor(labels)), (_tensor(long), _tensor(truth))

    def _draw(self, lengths: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and the matrix of each."""
        matrices = np.array(self.matrices, dtype=float)
        count, shape = len(matrices), (len(lengths), lengths.max())
        within = np.arange(shape[1]) < lengths[:, None]
        if self.inputs == "grids":
            cells = rng.normal(size=(*shape, shape[1]))
            x, y = ([np.linalg.matrix_power(m, n) for n in range(shape[1])] for m in matrices)
            return cells, np.einsum("nhw,hij,wjk->nik", cells, y, x, optimize=True) / shape[1]
        if self.inputs == "paths":
            paths = 0.5 * rng.normal(size=(*shape, count)) * within[..., None]
            return paths, reduce(np.matmul, expm(np.einsum("nlg,gij->lnij", paths, matrices)))
        table, words = [np.eye(matrices.shape[-1]), *matrices], rng.integers(1, count + 1, shape)
        if ad.parse(self.source(1)).compile("M").theory.kind == "group":
            table, words = (
                [*table, *np.linalg.inv(matrices)[::-1]],
                words * rng.choice([1, -1], shape),
            )
        return words * within, reduce(np.matmul, np.array(table)[(words * within).T])

    def _labels(self, matrices: np.ndarray) -> np.ndarray:
        if self.task == "regression":
            return self.scale * _TARGETS[self.target](matrices)
        keys = _TARGETS["row" if self.target == "point" else "entries"](matrices)
        return np.unique(keys.round(4) + 0.0, axis=0, return_inverse=True)[1].ravel()


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).float() if array.dtype.kind == "f" else torch.from_numpy(array)


def _maps(*images: Sequence[int]) -> list[np.ndarray]:
    return [np.eye(len(each))[list(each)] for each in images]


def _swaps(points: int) -> list[np.ndarray]:
    return _maps(*([*range(k), k + 1, k, *range(k + 2, points)] for k in range(points - 1)))


def _burau(strands: int, t: float) -> list[np.ndarray]:
    crossing = [[1 - t, t], [1, 0]]
    return [block_diag(np.eye(k), crossing, np.eye(strands - k - 2)) for k in range(strands - 1)]


def _coxeter(p: int, q: int, r: int) -> str:
    return f"group G extends Coxeter([[1, {p}, {r}], [{p}, 1, {q}], [{r}, {q}, 1]]) {{}}"


def _tits(p: int, q: int, r: int) -> list[np.ndarray]:
    form = -np.cos(np.pi / np.array([[1, p, r], [p, 1, q], [r, q, 1]]))
    return [np.eye(3) - 2 * np.outer(np.eye(3)[k], form[k]) for k in range(3)]


def _mirrors(p: int, q: int) -> list[np.ndarray]:
    """In the sides of a plane triangle with the angles pi/p and pi/q."""
    angles = np.cumsum([0.3, np.pi - np.pi / p, np.pi - np.pi / q])
    normals = np.stack([np.cos(angles), np.sin(angles)], 1)
    return [np.vstack([np.c_[np.eye(2) - 2 * np.outer(n, n), n], [0, 0, 1]]) for n in normals]


def _units(size: int, *places: tuple[int, int]) -> np.ndarray:
    return np.array([np.outer(np.eye(size)[i], np.eye(size)[j]) for i, j in places])


def _turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _motion(angle: float, x: float, y: float) -> np.ndarray:
    return np.vstack([np.c_[_turn(angle), [x, y]], [0, 0, 1]])


def _sorters(points: int) -> list[np.ndarray]:
    """The 0-Hecke monoid on subsets of places: generator k moves a member from k to k + 1."""
    subsets = range(1, 2**points - 1)
    return _maps(
        *([(s ^ 3 << k if s >> k & 3 == 1 else s) - 1 for s in subsets] for k in range(points - 1))
    )


def _group(text: str) -> str:
    return f"group G = {text}" if text.startswith("<") else f"group G extends {text} {{}}"


_A, _B = Rotation.from_rotvec([[0.9, -0.3, 0.5], [-0.2, 1.4, 0.6]]).as_matrix()
_SURFACE = _group("<a, b, c, d | [a, b] [c, d]>")
_HEISENBERG = _group("<x, y | [[x, y], x], [[x, y], y]>")
_CLASS_THREE = _group(
    "<x, y, z | [x, z], [[x, y], x], [[x, y], y], [[y, z], y], [[y, z], z], [[x, y], [y, z]]>"
)
_HECKE = "monoid G = <a, b, c | a a = a, b b = b, c c = c, a c = c a, a b a = b a b, b c b = c b c>"
_JONES = (
    "monoid G = <a, b, c | a a = a, b b = b, c c = c, a c = c a, "
    "a b a = a, b a b = b, b c b = b, c b c = c>"
)
_MAPS = "monoid G = <r, s, e | r^3 = 1, s^2 = 1, (r s)^2 = 1, e e = e, s e = e>"
_AXES = _group("<x, y | [x, y]>")
_TURNS = _units(3, (2, 1), (0, 2), (1, 0)) - _units(3, (1, 2), (2, 0), (0, 1))
_QUATERNIONS = [np.kron(np.eye(2), _turn(np.pi / 2)), np.kron(_turn(np.pi / 2), np.diag([1, -1]))]
_CUPS = [np.outer(np.eye(3)[k], np.abs(np.arange(3) - k) <= 1) for k in range(3)]

# fmt: off
PROBLEMS = (
    Problem("burau5", _group("Braid(5)"), _burau(5, -1), "row", 6, 600, 0.1),
    Problem("braid4_element", _group("Braid(4)"), _swaps(4), "element", 6, 2000, 0.1),
    Problem("burau4", _group("Braid(4)"), _burau(4, 0.8), "column", 4, 2000, 0.05, 100),
    Problem("modular", _group("Braid(3)"), [[[1, 1], [0, 1]], [[1, 0], [-1, 1]]], "entries", 4,
            1000, 0, 1e-3),
    Problem("triangles", _coxeter(3, 3, 3), _mirrors(3, 3), "origin", 6, 600, 0.2),
    Problem("hyperbolic", _coxeter(3, 7, 2), _tits(3, 7, 2), "row", 5, 1000, 0.05, 0.01),
    Problem("squares", _coxeter(4, 4, 2), _mirrors(4, 4), "origin", 3, 3000, 0, 1000),
    Problem("hexagons", _coxeter(6, 3, 2), _mirrors(6, 3), "distances", 5, 3000, 0.05, hidden=64),
    Problem("heisenberg_shears", _HEISENBERG, np.eye(3) + _units(3, (0, 1), (1, 2)), "origin", 5,
            300, 0.1, 50, hidden=64),
    Problem("heisenberg", _HEISENBERG, np.eye(3) + _units(3, (0, 1), (1, 2)), "upper", 4, 600, 0.3),
    Problem("class_three", _CLASS_THREE, np.eye(4) + _units(4, (0, 1), (1, 2), (2, 3)), "upper", 5,
            2000, 0.05, 10),
    Problem("surface_motions", _SURFACE, [_motion(0.7, 1, 0), _motion(-0.4, 0, 1),
            _motion(-0.4, 0, 1), _motion(0.7, 1, 0)], "origin", 4, 2000, 0.1),
    Problem("surface_turns", _SURFACE, [_A, _B, _B, _A], "row", 4, 1500, 0.1),
    Problem("klein_bottle", _group("<a, b | a b a^-1 b>"), [[[1, 0, 1], [0, -1, 0.5], [0, 0, 1]],
            _motion(0, 0, 1)], "origin", 3, 400, 0.1, 0.02),
    Problem("sym5_point", _group("Sym(5)"), _swaps(5), "point", 6, 2000, 0.1),
    Problem("alt5_element", _group("Alt(5)"),
            _maps([1, 2, 0, 3, 4], [1, 3, 2, 0, 4], [1, 4, 2, 3, 0]), "element", 6, 5000),
    Problem("quaternions", _group("<i, j | i^4, i^2 = j^2, i j i = j>"), _QUATERNIONS, "row", 6,
            300, 0.2),
    Problem("dihedral_element", _group("Dihedral(7)"), [_turn(2 * np.pi / 7), np.diag([1, -1])],
            "element", 4, 1000, 0.1),
    Problem("icosahedron", _coxeter(5, 3, 2), _tits(5, 3, 2), "trace", 4, 2000, 0.1),
    Problem("hecke_element", _HECKE, _sorters(4), "element", 8, 1500, 0.2),
    Problem("jones", _JONES, _CUPS, "entries", 5, 500, 0.1, 5),
    Problem("maps_element", _MAPS, _maps([1, 2, 0], [1, 0, 2], [0, 0, 2]), "element", 5, 2000,
            hidden=64),
    Problem("doubling", "monoid G = <a, b | a b b = b a>", [[[0.5, 0], [0, 1]], [[1, 1], [0, 1]]],
            "row", 4, 500, 0.1),
    Problem("lie_motions", "lie G extends SE2 {}", [_TURNS[2], *_units(3, (0, 2), (1, 2))],
            "origin", 4, 1000, 0.1, 20, "paths"),
    Problem("lie_turns", "lie G extends SO3 {}", _TURNS, "row", 4, 500, 0.1, 1, "paths"),
    Problem("lie_shears", "lie G { generators X, Y, Z law centre: [X, Y] = Z }",
            _units(3, (0, 1), (1, 2), (0, 2)), "upper", 4, 1000, 0, 0.01, "paths"),
    Problem("grid_waves", _AXES, [block_diag(_turn(0.5), _turn(1.3)) , block_diag(_turn(-0.9),
            _turn(0.4))], "trace", 6, 2000, 0.02, 10, "grids"),
    Problem("grid_wave", _AXES, [_turn(0.8), _turn(0.3)], "column", 4, 1000, 0.05, 1, "grids"),
    Problem("grid_moments", _AXES, np.eye(3) + _units(3, (0, 1), (0, 2)), "row", 4, 600, 0, 1,
            "grids"),
    Problem("strand", _group("Braid(6)"), _swaps(6), "point", 8, 3000, 0.05, hidden=64),
)
# fmt: on
TEST = PROBLEMS[2::3]
TUNING = tuple(problem for problem in PROBLEMS if problem not in TEST)
