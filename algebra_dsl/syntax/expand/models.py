"""Turn a `model` block into plain data for the compiler."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from algebra_dsl.errors import AlgebraError, Source
from algebra_dsl.syntax.expand.signatures import check_distinct
from algebra_dsl.syntax.parse.nodes import ModelBlock, ModelLine, Node
from algebra_dsl.syntax.parse.parser import parse_value
from algebra_dsl.syntax.parse.spelling import generator_name
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.syntax.values.evaluator import INDEX_FUNCTIONS, indices_of
from algebra_dsl.syntax.values.permutations import (
    looks_like_permutation,
    numbered,
    on_points,
    read_permutation,
)
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import (
    Arithmetic,
    Call,
    Constant,
    Demand,
    Expression,
    Items,
    Keyword,
    ModelSpec,
    Name,
)
from algebra_dsl.theory.names import member_name
from algebra_dsl.theory.numbers import Rational

_TRUTHS = {"true": True, "false": False, "True": True, "False": False}
_SYMBOLS = {"·": "*", "×": "*", "**": "^"} | {symbol: symbol for symbol in "+-*/@^"}
_VERBS: dict[str, Literal["exact", "regularize", "check"]] = {
    "exact": "exact",
    "regularize": "regularize",
    "regularise": "regularize",
    "check": "check",
}
_SINGLE = ("algebra", "readout", "task", "train")


def parse_expression(text: str) -> Expression:
    """One argument of a model, such as `roll(x) + 2*y`."""
    source = Source("<expression>", text)
    return ModelReader(source).expression(parse_value(source, "an expression such as `x + 2*y`"))


class ModelReader:
    def __init__(self, source: Source, generators: Sequence[str] = ()) -> None:
        self._generators = frozenset(generators)
        self._source = source
        self._scope = Scope(source)

    def read(self, block: ModelBlock, theory: Theory) -> ModelSpec:
        """Without an `algebra` line, the algebra has no name."""
        clauses = [clause for clause in block.clauses if clause.verb.text in _SINGLE]
        check_distinct((clause.verb for clause in clauses), "line", self._scope)
        single: dict[str, Call] = {}
        for clause in clauses:
            with recoverable():
                single[clause.verb.text] = self._single(clause)
        invariants = (c.values for c in block.clauses if c.verb.text == "invariant")
        return ModelSpec(
            name=block.name.text,
            theory=theory,
            algebra=single.get("algebra") or Call("", (), (), block.name.span(self._source)),
            span=block.name.span(self._source),
            demands=tuple(self._demand(c) for c in block.clauses if c.verb.text in _VERBS),
            invariants=tuple(self._call(value) for values in invariants for value in values),
            readout=single.get("readout"),
            task=single.get("task"),
            train=single.get("train"),
        )

    def _single(self, clause: ModelLine) -> Call:
        if clause.verb.text == "train":
            return Call(
                "train", (), self._keywords(clause.settings), clause.verb.span(self._source)
            )
        if len(clause.values) > 1:
            raise self._scope.error(f"a model has one {clause.verb.text}", clause.values[1])
        return self._call(clause.values[0])

    def _demand(self, clause: ModelLine) -> Demand:
        everything = [law for law in clause.values if law.text == "all"]
        if everything and len(clause.values) > 1:
            raise self._scope.error("`all` stands alone", everything[0], "Write `all`, or a list.")
        laws = tuple(Name(law.text, law.span(self._source)) for law in clause.values)
        return Demand(
            _VERBS[clause.verb.text],
            None if everything else laws,
            self._keywords(clause.settings),
            clause.verb.span(self._source),
        )

    def _call(self, node: Node) -> Call:
        if node.kind not in ("name", "call"):
            hint = "Write a name, or a call such as `matrices(dim=4)`."
            raise self._scope.error(f"{self._scope.quoted(node)} can't stand here", node, hint)
        keywords = [part for part in node.parts if part.kind == "keyword"]
        positional = [part for part in node.parts if part.kind != "keyword"]
        if list(node.parts) != positional + keywords:
            hint = "Write it as `name=value`, or move it to the front. A list is `[1, 2]`."
            raise self._scope.error("this value has no name", positional[-1], hint)
        values = tuple(map(self.expression, positional))
        return Call(node.text, values, self._keywords(keywords), node.span(self._source))

    def _keywords(self, nodes: Sequence[Node]) -> tuple[Keyword, ...]:
        targets = (node.parts[0] for node in nodes)
        names = [replace(node, kind="name", text=self._name(node), parts=()) for node in targets]
        check_distinct(names, "setting", self._scope)
        pairs = [(name, node.parts[1]) for name, node in zip(names, nodes, strict=True)]
        cycles = self._permutations(
            [value for name, value in pairs if name.text in self._generators]
        )
        return tuple(
            Keyword(name.text, cycles.get(value) or self.expression(value), name.span(self._source))
            for name, value in pairs
        )

    def _name(self, node: Node) -> str:
        plain = generator_name(node.text)
        if node.kind == "subscripted":
            return member_name(plain, map(self._scope.integer, indices_of(node)))
        return plain if plain in self._generators else node.text

    def expression(self, node: Node) -> Expression:
        span = node.span(self._source)
        if node.kind == "subscripted" and node.symbols:
            return self.expression(self._entry(node))
        if (number := self._computed(node)) is not None:
            top, bottom = Constant(number.numerator, span), Constant(number.denominator, span)
            return top if number.denominator == 1 else Arithmetic("/", (top, bottom), span)
        match node.kind:
            case "number":
                return Constant(self._number(node), span)
            case "text":
                return Constant(node.text, span)
            case "name" if node.text in _TRUTHS:
                return Constant(_TRUTHS[node.text], span)
            case "name" | "subscripted":
                return Name("inf" if node.text == "∞" else self._name(node), span)
            case "member":
                owner, member = map(self._name, node.parts)
                return Name(owner, span, generator_name(member))
            case "brackets":
                return Items(tuple(map(self.expression, node.parts)), span)
            case "call":
                return self._call(node)
            case "prefix" if node.symbols[0].text == "+":
                return self.expression(node.parts[0])
            case "prefix" if node.parts[0].kind == "number":
                return Constant(-self._number(node.parts[0]), span)
            case "prefix" | "infix" | "power" if node.symbols[0].text in _SYMBOLS:
                operands = tuple(map(self.expression, node.parts))
                return Arithmetic(_SYMBOLS[node.symbols[0].text], operands, span)
        raise self._scope.error(f"{self._scope.quoted(node)} can't be an argument in a model", node)

    def _entry(self, node: Node) -> Node:
        """Of a list that a `let` names."""
        listed = node.symbols[0]
        for index in indices_of(node):
            place = self._scope.integer(index)
            if listed.kind != "brackets":
                raise self._scope.error(f"{self._scope.quoted(node)} needs a list", node)
            if not 1 <= place <= len(listed.parts):
                raise self._scope.error(f"index {place} is outside 1..{len(listed.parts)}", index)
            listed = listed.parts[place - 1]
        return listed

    def _computed(self, node: Node) -> Rational | None:
        """A fraction such as `2*3` or `7 // 2`, which every kind of argument can then take."""
        is_computed = node.kind in ("infix", "power") or node.text in INDEX_FUNCTIONS
        if not is_computed or not (node.text == "len" or self._scope.is_number(node)):
            return None
        with suppress(AlgebraError):  # Floats may still hold it, as they do `2^0.1`.
            return self._scope.rational(node)
        return None

    def _permutations(self, nodes: Sequence[Node]) -> dict[Node, Call]:
        """The generators that are given as cycles, as lists of the images of the same points."""
        scope = self._scope
        values = [each for each in nodes if looks_like_permutation(each, scope)]
        if all(each.kind in ("brackets", "call", "number") for each in values):
            return {}
        lists = numbered([(read_permutation(each, scope), each) for each in values], scope)
        degree, calls = max(1, *map(len, lists)), {}
        for node, images in zip(values, lists, strict=True):
            scope.spend(degree, node)
            span = node.span(self._source)
            points = tuple(Constant(point, span) for point in on_points(images, degree))
            calls[node] = Call("permutation", (Items(points, span),), (), span)
        return calls

    def _number(self, node: Node) -> int | float:
        if node.text.replace("_", "").isdigit():
            return self._scope.integer(node)
        number = float(node.text)
        if math.isinf(number):
            raise self._scope.error("this number is too large", node, "For infinity, write `inf`.")
        return number
