"""Give a model's parameters their values, and add the lines of the model that it extends."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from algebra_dsl.errors import AlgebraError, Source, listing, suggest
from algebra_dsl.limits import MAX_DEFINITION_DEPTH
from algebra_dsl.syntax.expand.lets import Named, Substitution, with_lets
from algebra_dsl.syntax.expand.models import ModelReader
from algebra_dsl.syntax.expand.namespace import Expansion, NamedDefinition
from algebra_dsl.syntax.expand.signatures import check_distinct
from algebra_dsl.syntax.parse.nodes import Let, ModelBlock, ModelLine, Node
from algebra_dsl.syntax.parse.parser import parse_let
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.syntax.values.arguments import plain_value
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import Demand, ModelSpec

UNREAD = Theory("?", (), ())
"""Stands in for a theory that has a fault, so that the rest of its model can be checked."""


@dataclass(eq=False)
class NamedModel:
    """A model block, with the names that its file sees."""

    block: ModelBlock
    source: Source
    theories: Mapping[str, NamedDefinition] = field(repr=False)
    lets: Mapping[str, Named] = field(repr=False)
    models: Mapping[str, NamedModel] = field(repr=False)

    @property
    def name(self) -> str:
        return self.block.name.text

    def lineage(self) -> list[NamedModel]:
        """This model, the one that it extends, and so on."""
        line = [self]
        while base := line[-1].block.base:
            child, error = line[-1], Scope(line[-1].source).error
            if base.kind not in ("name", "call") or base.text not in child.models:
                hint = suggest(base.text, (name for name in child.models if name != child.name))
                if base.text in child.theories or len(child.models) == 1:
                    hint = f"For a theory, write `model {child.name} of ...`."
                raise error(f"there is no model {Scope(child.source).quoted(base)}", base, hint)
            if child.models[base.text] in line or len(line) > MAX_DEFINITION_DEPTH:
                path = " -> ".join([*(each.name for each in line), base.text])
                raise error(f"these models extend each other without end: {path}", base)
            line.append(child.models[base.text])
        return line

    def spec(self, expansion: Expansion, arguments: Mapping[str, Any] | None = None) -> ModelSpec:
        lineage = self.lineage()
        levels, values = _bound(lineage, self._given(arguments or {}))
        pairs = list(zip(lineage, levels, strict=True))
        theory = UNREAD
        with recoverable():
            theory = _theory(pairs, expansion)
        specs = [model._own_lines(lets, theory, expansion) for model, lets in pairs]
        spec = specs.pop()
        while specs:
            spec = _extended(spec, specs.pop())
        if not spec.algebra.name:
            hint = "Add a line such as `algebra matrices(dim=4)`."
            with recoverable():
                raise AlgebraError(f"the model `{self.name}` has no algebra", spec.span, hint)
        recorded = ((name, _recorded(each, expansion)) for name, each in values.items())
        return replace(spec, arguments=tuple(recorded))

    def idle_parameters(self) -> list[Node]:
        """Those that this block adds to the ones of its base, and never names."""
        block, bases = self.block, self.lineage()[1:]
        taken = {x.parts[0].text for base in bases for x in base.block.parameters if x.parts}
        lines = (x for clause in block.clauses for x in (*clause.values, *clause.settings))
        lets = (let.value or let.term for let in block.lets)
        parts = [*filter(None, (block.theory, block.base, *block.parameters, *lines, *lets))]
        for part in parts:
            taken.add(part.text)
            parts += part.parts[part.kind == "keyword" :]
        return [x.parts[0] for x in block.parameters if x.parts and x.parts[0].text not in taken]

    def _given(self, arguments: Mapping[str, Any]) -> dict[str, Named]:
        """A text is read as it would be in the file."""
        given = {}
        for name, value in arguments.items():
            source = Source(f"<argument {name}>", f"{name}={_written(value)}")
            target = Node("name", 0, len(str(name)), str(name))
            let = parse_let(target, source, source.text, target.end + 1, len(source.text))
            given[str(name)] = Named(let, source, self.lets)
        return given

    def _own_lines(self, lets: Mapping[str, Named], theory: Theory, run: Expansion) -> ModelSpec:
        arguments = {op.name: [x.name for x in op.parameters] for op in theory.operations}
        if not theory.generators:
            arguments[""] = [name for names in arguments.values() for name in names]
        plain = Substitution(lets, run.scope(self.source))

        def replaced(clause: ModelLine) -> ModelLine:
            is_algebra = clause.verb.text == "algebra"
            substitute = (replace(plain, arguments=arguments) if is_algebra else plain).value
            values = clause.values if clause.names_laws else map(substitute, clause.values)
            return ModelLine(clause.verb, tuple(values), tuple(map(substitute, clause.settings)))

        block = replace(self.block, clauses=tuple(map(replaced, self.block.clauses)))
        return ModelReader(self.source, theory.generators).read(block, theory)


def _bound(
    lineage: Sequence[NamedModel], given: Mapping[str, Named]
) -> tuple[list[dict[str, Named]], dict[str, Named]]:
    """The names that each block sees, and the value of every parameter.

    A model has the parameters of the one that it extends, and the value nearest to the user wins.
    """
    values: dict[str, Named] = {}
    levels: list[dict[str, Named]] = [dict(model.lets) for model in lineage]
    inherited: list[list[str]] = []
    for model, names in zip(lineage[::-1], levels[::-1], strict=True):
        base = model.block.base
        passed = _as_lets(base.parts if base else (), list(values), model)
        passed = [let for let in passed if not _is_passed_on(let, model)]
        lets = [*passed, *_as_lets(model.block.parameters, None, model)]
        check_distinct((let.name for let in lets), "parameter", Scope(model.source))
        for let in lets:
            name = let.name.text
            # In `size=2*size`, the second is the value so far.
            so_far: dict[str, Any] = {name: values.get(name) or model.lets.get(name)}
            values[name] = Named(let, model.source, ChainMap(so_far, names))
        inherited.append(list(values))
    for name, value in given.items():
        if name not in values:
            hint = (
                suggest(name, values) if values else f"Write `model {lineage[0].name}({name}=...)`."
            )
            raise AlgebraError(f"`{lineage[0].name}` has no parameter `{name}`", hint=hint)
        values[name] = value
    of_bases: dict[str, Named] = {}
    for model, names, parameters in zip(lineage[::-1], levels[::-1], inherited, strict=True):
        own = [let.name for let in model.block.lets]
        check_distinct(own, "parameter or `let`", Scope(model.source), parameters)
        names |= of_bases | {name: values[name] for name in parameters}
        names |= with_lets(names, model.block.lets, model.source)
        of_bases |= {name.text: names[name.text] for name in own}
    return levels, values


def _as_lets(nodes: Sequence[Node], allowed: Sequence[str] | None, model: NamedModel) -> list[Let]:
    """The parameters of a model, or the arguments for the `allowed` ones of its base."""
    scope, lets = Scope(model.source), []
    for place, node in enumerate(nodes):
        if node.kind == "keyword" and node.parts[0].kind == "name":
            name, value = node.parts
        elif allowed is not None and place < len(allowed):
            name, value = replace(node, kind="name", text=allowed[place], parts=()), node
        elif allowed is None:
            hint = f"Write `{node.text if node.kind == 'name' else 'name'}=...`."
            raise scope.error("a parameter of a model needs a name and a default", node, hint)
        else:
            raise scope.error(f"there are only {len(allowed)} parameters", node, listing(allowed))
        if allowed is not None and name.text not in allowed:
            message = f"the model that `{model.name}` extends has no parameter `{name.text}`"
            raise scope.error(message, name, suggest(name.text, allowed))
        lets.append(Let(name, value, value))
    return lets


def _is_passed_on(let: Let, model: NamedModel) -> bool:
    """`model Big(size=16) extends Small(size=size)` says only what holds anyway."""
    own = [node.parts[0].text for node in model.block.parameters if node.parts]
    return bool(let.value and let.value.text == let.name.text and let.name.text in own)


def _theory(levels: Sequence[tuple[NamedModel, Mapping[str, Named]]], run: Expansion) -> Theory:
    model, lets = next(level for level in levels if level[0].block.theory)
    assert model.block.theory is not None
    return run.expression(model.block.theory, model.source, model.theories, lets=lets)


def _extended(base: ModelSpec, own: ModelSpec) -> ModelSpec:
    """A line replaces that of the base. `train` replaces only the settings that it names."""
    train = own.train or base.train
    if own.train and base.train:
        named = {keyword.name for keyword in own.train.keywords}
        named |= {"steps", "epochs"} if named & {"steps", "epochs"} else set()
        kept = (keyword for keyword in base.train.keywords if keyword.name not in named)
        train = replace(own.train, keywords=(*kept, *own.train.keywords))
    return replace(
        own,
        algebra=own.algebra if own.algebra.name else base.algebra,
        demands=(*_still_demanded(base.demands, own.demands), *own.demands),
        invariants=own.invariants or base.invariants,
        readout=own.readout or base.readout,
        task=own.task or base.task,
        train=train,
    )


def _still_demanded(earlier: Sequence[Demand], later: Sequence[Demand]) -> list[Demand]:
    if any(demand.laws is None for demand in later):
        return []
    named = {law.text for demand in later for law in demand.laws or ()}
    left = (
        replace(demand, laws=tuple(law for law in demand.laws if law.text not in named))
        if demand.laws
        else demand
        for demand in earlier
    )
    return [demand for demand in left if demand.laws != ()]


def _recorded(named: Named, run: Expansion) -> Any:
    """A number, a truth or a list of them; anything else as it was written."""
    written = named.let.value or named.let.term
    assert written is not None
    try:
        node = Substitution(named.sees, run.scope(named.source)).value(written)
        written = node
        return plain_value(ModelReader(named.source).expression(node))
    except AlgebraError:
        return written.span(named.source).text


def _written(value: Any) -> str:
    if value is None:
        raise AlgebraError("None is no value for a parameter", hint="Leave it out for the default.")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    return str(value)
