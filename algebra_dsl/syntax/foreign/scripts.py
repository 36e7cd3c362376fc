"""Follow the commands of GAP, Magma or Sage far enough to know the group that they define.

A command that we cannot follow makes all that it may have changed unknown. It is reported only
if the group depends on any of that.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from algebra_dsl.errors import AlgebraError, Source, Span, suggest
from algebra_dsl.syntax.expand.namespace import Expansion
from algebra_dsl.syntax.foreign.effects import Effects, effects_of, function_defined
from algebra_dsl.syntax.foreign.evaluation import WHAT_IS_READ, Evaluator
from algebra_dsl.syntax.foreign.script_parser import Command, parse_script
from algebra_dsl.syntax.foreign.values import (
    ConstructedGroup,
    Group,
    ScriptList,
    Unknown,
    Value,
    theory_node,
)
from algebra_dsl.syntax.parse.nodes import MisplacedError, Node
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Theory

_SAGE = re.compile(
    r"^[ \t\ufeff]*(?:(?:sage:|>>>|In \[\d*\]:)[ \t]*)?\w+[ \t]*"
    r"(?:\.<[\w, ]+>[ \t]*=|=[ \t]*(?:FreeGroup\((?![^\n]*[|∣])|PermutationGroup\())"
    r"|^[ \t\ufeff]*(?:(?:sage:|>>>|In \[\d*\]:)[ \t]*)?PermutationGroup\(",
    re.MULTILINE,
)
_MAPS = re.compile(r"morphism|GQuotients|\bhom\s*[<(]|\bHom\(")


class _Role(Enum):
    """How a group came about, which decides whether it takes the place of an earlier one."""

    FREE = "free"
    PRESENTED = "by relations, or as a product"
    GENERATED = "by permutations or matrices"


@dataclass(frozen=True)
class _DefinedGroup:
    name: str | None
    group: Group | Unknown
    role: _Role
    span: Span


def looks_like_sage(text: str) -> bool:
    """No text in our own language does, so Sage needs no flag."""
    return bool(_SAGE.search(text)) and not re.search(r"^ *(group|theory) ", text, re.MULTILINE)


def read_script(source: Source, notation: str, name: str | None = None) -> Theory:
    """The group in the variable `name`, or else the last one that the script defines."""
    session = _Session(source, notation)
    for command in parse_script(source, notation):
        session.run(command)
    found = session.last() if name is None else session.named(name)
    if isinstance(found.group, Unknown):
        raise found.group.cause() from None
    try:
        node = theory_node(found.group, Node("name", found.span.start, found.span.end))
        return Expansion().expression(node, source, {}, found.name or "G")
    except MisplacedError as error:
        raise error.located(source) from None


def _role(group: Group) -> _Role:
    if isinstance(group, ConstructedGroup):
        return _Role.PRESENTED if group.call.text.endswith("product") else _Role.GENERATED
    return _Role.FREE if group.chains is None else _Role.PRESENTED


class _Session:
    def __init__(self, source: Source, notation: str) -> None:
        self._source, self._notation, self._scope = source, notation, Scope(source)
        self._evaluator = Evaluator(self._scope, notation)
        self._variables = self._evaluator.variables
        self._functions: dict[str, Effects] = {}
        self._last: _DefinedGroup | None = None
        self._passed_over: _DefinedGroup | None = None

    def run(self, command: Command) -> None:
        if command.text.startswith("from sympy"):  # Its names mean what they mean here.
            return
        if name := function_defined(command.text):
            self._functions[name] = effects_of(command.text, self._notation)
            self._variables[name] = Unknown(command.fault)
        elif command.value is None:
            self._pass_over(command, Unknown(command.fault))
        elif unknown := self._attempt(command.targets, command.value):
            self._pass_over(command, unknown)

    def last(self) -> _DefinedGroup:
        if self._last is None:
            raise AlgebraError(f"{self._source.name} defines no group or monoid", hint=WHAT_IS_READ)
        if (later := self._passed_over) and not _MAPS.search(self._source.text):
            name = self._last.name or "G"
            message = f"both the presentation `{name}` and this later group could be meant"
            hint = "Leave the other one out of the text, or name the variable with `--theory`."
            raise AlgebraError(message, later.span, hint)
        return self._last

    def named(self, name: str) -> _DefinedGroup:
        group = self._variables.get(name)
        if not isinstance(group, Group | Unknown):
            known = [key for key, value in self._variables.items() if isinstance(value, Group)]
            message = f"{self._source.name} has no group `{name}`"
            raise AlgebraError(message, hint=suggest(name, known))
        return _DefinedGroup(name, group, _Role.PRESENTED, Span(self._source, 0, 0))

    def _attempt(self, targets: tuple[Node, ...], node: Node) -> Unknown | None:
        """Carry out a command, or give what stands in for its result."""
        if node.text == "#" and node.parts and not targets:  # Magma's `#G` prints the order.
            node = node.parts[0]
        if node.kind == "name" and not targets:
            return None
        try:
            self._assign(targets, self._evaluator.value(node), node)
        except Unknown as unknown:
            made_here = unknown.call and (unknown.call.start, unknown.call.end) == (
                node.start,
                node.end,
            )
            return unknown if made_here else Unknown(unknown.cause)
        except (AlgebraError, MisplacedError) as error:
            cause = error if isinstance(error, AlgebraError) else error.located(self._source)
            if self._scope.allowance.steps < 0:
                raise cause from None
            return Unknown(lambda: cause)
        return None

    def _assign(self, targets: tuple[Node, ...], value: Value, node: Node) -> None:
        for target in targets:
            if target.kind not in ("name", "presentation"):
                raise self._scope.error("an assignment to an entry is not understood", target)
        if len(targets) > 1 and isinstance(value, ScriptList) and len(value) == len(targets):
            self._variables.update(zip((target.text for target in targets), value, strict=True))
            return
        if len(targets) > 1 and not isinstance(value, Group):
            raise self._scope.error("these names do not fit the values", targets[0])
        for target in targets[1:]:  # The map of Magma's `G, f := quo<...>`.
            self._variables[target.text] = Unknown(
                lambda: self._scope.error("a map between groups is not understood", targets[1])
            )
        if targets and targets[0].kind == "presentation":
            value = self._evaluator.with_names(value, targets[0])
        name = targets[0].text if targets else None
        if name:
            self._variables[name] = value
        if isinstance(value, Group):
            self._offer(_DefinedGroup(name, value, _role(value), node.span(self._source)))

    def _offer(self, new: _DefinedGroup) -> None:
        """After a presentation, permutations may be just the images of a homomorphism."""
        old = self._last
        if (
            old
            and (old.role, new.role) == (_Role.PRESENTED, _Role.GENERATED)
            and (new.name is None or new.name != old.name)
        ):
            self._passed_over = new if isinstance(new.group, Group) else self._passed_over
        else:
            self._last, self._passed_over = new, None

    def _pass_over(self, command: Command, unknown: Unknown) -> None:
        effects = self._with_functions(effects_of(command.text, self._notation), command)
        if command.value and (effects.only_asks or not command.targets):
            self._look_inside(command.value, effects.only_asks)
        last, name = self._last, command.targets[0].text if command.targets else None
        if effects.presents or any(self._is_quotient(*pair) for pair in effects.divisions):
            self._offer(_DefinedGroup(name, unknown, _Role.PRESENTED, command.span))
        elif last and last.name in effects.assigned:
            self._offer(_DefinedGroup(last.name, unknown, last.role, command.span))
        elif effects.generates:
            self._offer(_DefinedGroup(name, unknown, _Role.GENERATED, command.span))
        elif effects.assigned and not effects.only_asks and self._has_only_started():
            # A free group is rarely the aim, so what is made after it may well be the group.
            self._offer(_DefinedGroup(name, unknown, _Role.FREE, command.span))
        rebound = {target.text for target in command.targets if target.kind == "name"}
        changed = effects.assigned - rebound | (
            effects.mentioned if effects.changes_lists else set()
        )
        for each in changed:
            if isinstance(items := self._variables.get(each), ScriptList):
                items.spoil(unknown)
        lost = [*effects.assigned, *(self._variables if effects.changes_anything else ())]
        self._scope.spend(len(lost), Node("name", command.span.start, command.span.end))
        self._variables.update(dict.fromkeys(lost, unknown))

    def _with_functions(self, effects: Effects, command: Command) -> Effects:
        seen: set[str] = set()
        while called := {name for name in effects.mentioned if name in self._functions} - seen:
            seen |= called
            for name in called:
                effects |= self._functions[name]
                at = Node("name", command.span.start, command.span.end)
                self._scope.spend(len(effects.mentioned), at)
        return effects

    def _is_quotient(self, left: str, right: str) -> bool:
        return isinstance(self._variables.get(left), Group) or isinstance(
            self._variables.get(right), ScriptList
        )

    def _has_only_started(self) -> bool:
        return self._last is None or self._last.role == _Role.FREE

    def _look_inside(self, call: Node, is_question: bool) -> None:
        """`Size(F / r)` speaks of that quotient. In other calls, only a script's first counts."""
        for argument in call.parts if call.kind == "call" else ():
            counts = is_question or self._has_only_started()
            if counts and (argument.kind == "presentation" or self._divides_a_group(argument)):
                unknown = self._attempt((), argument)
                if unknown and self._has_only_started():
                    self._offer(
                        _DefinedGroup(None, unknown, _Role.FREE, argument.span(self._source))
                    )
            elif argument.text == "Group" and self._last is None:
                self._attempt((), argument)
            self._look_inside(argument, False)

    def _divides_a_group(self, node: Node) -> bool:
        first = node.parts[0].text if node.kind == "infix" else ""
        return first.startswith("Free") or self._is_quotient(first, "")
