"""Groups from permutations and matrices that a Python program holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction
from numbers import Integral
from typing import Any

from algebra_dsl.errors import AlgebraError, Source
from algebra_dsl.syntax.document import lone_document
from algebra_dsl.syntax.parse.parser import is_name, parse_value
from algebra_dsl.syntax.parse.spelling import default_names
from algebra_dsl.syntax.values.symmetry_operations import is_operation
from algebra_dsl.theory import Theory

Generators = Mapping[str, Any] | Iterable[Any]


def permutation_group(generators: Generators, degree: int | None = None, name: str = "G") -> Theory:
    """The group that permutations generate. In `u v`, u is applied first.

    Args:
        generators: a dict from names to permutations, or a list of them, named a, b, c, ... Each is
            the list of all images, a list of cycles as tuples, or a text such as `"(1,2,3)(4,5)"`.
            Points are counted from 0 if the point 0 occurs, and else from 1.
        degree: the number of points. By default, up to the largest that is named.
        name: what messages call the group.

    >>> permutation_group({"r": [2, 3, 4, 1], "f": [(1, 3)]}).generators
    ('r', 'f')
    """
    entries = [f"{key}={_permutation(value)}" for key, value in _named(generators)]
    return _read("group", name, "permutations", entries, degree=degree)


def matrix_group(generators: Generators, mod: int | None = None, name: str = "G") -> Theory:
    """The group that invertible matrices generate. `u v` is M(u) @ M(v).

    Args:
        generators: a dict from names to matrices `[d, d]`, or a list or array `[n, d, d]` of them,
            named a, b, c, ... An entry is an int, a Fraction, a text or sympy expression such as
            `"cos(pi/5)"`, or a float. Rounded floats are read as the exact numbers that they
            clearly stand for, and are otherwise refused. A whole matrix may be an operation as
            crystallographers write it, such as `"-y,x-y,z+1/2"`.
        mod: if given, the entries are integers mod this number.
        name: what messages call the group.

    >>> matrix_group([[[0, -1], [1, 0]], [[1, 0], [0, -1]]]).presented
    True
    """
    return _read("group", name, "matrices", _matrices(generators), mod=mod)


def lie_group(generators: Generators, discrete: Iterable[Any] = (), name: str = "L") -> Theory:
    """The Lie group whose Lie algebra these matrices span, with its brackets computed.

    Args:
        generators: as for `matrix_group`. They are independent and closed under the bracket. Any
            floats will do that are closed to 1e-10.
        discrete: further elements of the group `[m, d, d]`, such as a reflection.
        name: what messages call the group.

    >>> lie_group({"K": [[0, 1], [1, 0]]}, discrete=[[[1, 0], [0, -1]]]).discrete_count
    1
    """
    entries = _matrices(generators)
    entries.append(f"discrete={_text(() if discrete is None else discrete)}")
    return _read("lie", name, "matrices", entries)


def _read(kind: str, name: str, form: str, entries: list[str], **settings: int | None) -> Theory:
    """Through the language, so that both have one set of checks and messages."""
    given = [f"{key}={_text(value)}" for key, value in settings.items() if value is not None]
    text = f"{kind} {_name(name)} = {form}(\n" + ",\n".join([*given, *entries]) + ")"
    return lone_document(Source(f"<{form}>", text)).only_theory()


def _name(name: object) -> str:
    if not isinstance(name, str) or not is_name(name):
        raise AlgebraError(f"{name!r:.40} is not a name", hint="A name begins with a letter.")
    return name


def _named(generators: Generators) -> list[tuple[str, Any]]:
    if isinstance(generators, Mapping):
        return [(_name(name), value) for name, value in generators.items()]
    generators = getattr(generators, "generators", generators)  # A group of sympy's.
    if isinstance(generators, str) or not isinstance(generators, Iterable):
        raise AlgebraError(f"expected a dict or a list of generators, not {generators!r:.40}")
    values = list(generators)
    return list(zip(default_names(len(values)), values, strict=True))


def _matrices(generators: Generators) -> list[str]:
    return [f"{name}={_text(value)}" for name, value in _named(generators)]


def _permutation(value: Any) -> str:
    value = getattr(value, "array_form", value)
    if isinstance(value, list | tuple) and all(isinstance(part, list | tuple) for part in value):
        if any(isinstance(part, list) for part in value):
            hint = "Write cycles as tuples, `[(1, 2, 3), (4, 5)]`. Matrices go to `matrix_group`."
            raise AlgebraError(f"{value!r:.40} is not a permutation", hint=hint)
        return "".join(f"({_text(cycle)[1:-1]})" for cycle in value) or "()"
    return _text(value)


def _text(value: Any, is_single: bool = False) -> str:
    if hasattr(value, "tolist"):
        dtype = str(getattr(value, "dtype", ""))
        return _text(value.tolist(), dtype.endswith(("float32", "complex64")))
    if isinstance(value, Integral | Fraction):
        return str(value + 0)
    if isinstance(value, float):
        return _decimal(value, is_single)
    if isinstance(value, complex):
        return f"{_decimal(value.real, is_single)} + I*({_decimal(value.imag, is_single)})"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"[{', '.join(_text(part, is_single) for part in value)}]"
    if isinstance(value, str) and is_operation(value):
        return f'"{value}"'
    node = parse_value(Source("<entry>", str(value)), "a number or a formula")
    return str(value)[node.start : node.end]


def _decimal(number: float, is_single: bool) -> str:
    """The digits that a float has, which the language then reads as it does typed ones."""
    import numpy as np  # Reading a presentation does not wait for it.

    if not np.isfinite(number):
        raise AlgebraError(f"the entry {number!r} is not a finite number")
    return str(np.float32(number)) if is_single else repr(number)
