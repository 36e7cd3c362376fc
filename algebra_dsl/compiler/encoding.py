"""Model blocks and their expanded theories as JSON, so that loading needs no parser or prelude.

An object is `{tag: {field: value}}`, without the fields that have their default. The tags below
and the names of those fields are part of the saved format.
"""

from __future__ import annotations

from dataclasses import fields
from fractions import Fraction
from pathlib import PurePath
from typing import Any

from algebra_dsl.errors import Source, Span
from algebra_dsl.theory import laws, models, realisations, signature, terms
from algebra_dsl.theory.numbers import Irrational, Unit
from algebra_dsl.theory.theory import Theory

_CLASSES: dict[str, Any] = {
    "model": models.ModelSpec,
    "demand": models.Demand,
    "call": models.Call,
    "keyword": models.Keyword,
    "constant": models.Constant,
    "name": models.Name,
    "list": models.Items,
    "arithmetic": models.Arithmetic,
    "theory": Theory,
    "sort": signature.Sort,
    "extent": signature.Extent,
    "parameter": signature.Parameter,
    "operation": signature.Operation,
    "law": laws.Law,
    "equation": laws.Equation,
    "horn_law": laws.HornLaw,
    "clause": laws.Clause,
    "comparison": laws.Comparison,
    "numeral": terms.Numeral,
    "calculation": terms.Calculation,
    "variable": terms.Variable,
    "generator": terms.Generator,
    "apply": terms.Apply,
    "product": terms.Product,
    "power": terms.Power,
    "combination": terms.Combination,
    "permutations": realisations.Permutations,
    "matrices": realisations.Matrices,
    "factors": realisations.Factors,
}
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}
_NUMBERS: dict[str, Any] = {"fraction": Fraction, "irrational": Irrational, "unit": Unit}


def encode(value: Any) -> tuple[Any, list[dict[str, str]]]:
    """`value` in JSON, and the texts that its spans point into."""
    sources: dict[Source, int] = {}

    def plain(value: Any) -> Any:
        match value:
            case None | int() | float() | str():
                return value
            case Span(source, start, end):
                return {"span": [sources.setdefault(source, len(sources)), start, end]}
            case Fraction():
                return {"fraction": [value.numerator, value.denominator]}
            case Irrational():
                return {"irrational": plain((value.terms, value.short))}
            case Unit():
                return {"unit": plain(tuple(value))}
            case tuple():
                return list(map(plain, value))
        held = ((field, getattr(value, field.name)) for field in fields(value))
        return {_TAGS[type(value)]: {f.name: plain(x) for f, x in held if x is not f.default}}

    encoded = plain(value)
    return encoded, [{"name": PurePath(each.name).name, "text": each.text} for each in sources]


def decode(encoded: Any, texts: list[dict[str, str]]) -> Any:
    """Undoes `encode`."""
    sources = [Source(each["name"], each["text"]) for each in texts]

    def whole(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(whole, value))
        if not isinstance(value, dict):
            return value
        [(tag, parts)] = value.items()
        if tag == "span":
            return Span(sources[parts[0]], *parts[1:])
        if tag in _NUMBERS:
            return _NUMBERS[tag](*whole(parts))
        return _CLASSES[tag](**dict(zip(parts, map(whole, parts.values()), strict=True)))

    return whole(encoded)
