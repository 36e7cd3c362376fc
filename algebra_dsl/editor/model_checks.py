"""The faults of a model block that can be found without building the model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from importlib.metadata import entry_points

from algebra_dsl.algebras import signatures
from algebra_dsl.algebras.arguments import Arguments, as_call
from algebra_dsl.algebras.signatures import Signature
from algebra_dsl.compiler.ledger import demands_by_law
from algebra_dsl.compiler.settings import TrainSettings, read_task, read_train_settings
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.syntax.expand.model_blocks import UNREAD
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import (
    Call,
    Expression,
    ModelSpec,
    Name,
    items_of,
    parts_of,
)

_SPACES = ("scalar", "vector", "regular", "det")


def check_model(spec: ModelSpec, models: Collection[str]) -> None:
    """Use it while faults are being collected. `models` are those that it may name."""
    theory = None if spec.theory is UNREAD else spec.theory
    with recoverable():
        _check_algebra(spec.algebra, theory)
    for name in (each for each in parts_of(spec.algebra) if isinstance(each, Name) and each.member):
        with recoverable():
            _require_known("model", name.text, name, models)
    for what, known, calls in (
        ("readout", signatures.READOUTS, filter(None, [spec.readout])),
        ("invariant", signatures.INVARIANTS if _is_ours(spec) else {}, spec.invariants),
    ):
        for call in calls if known else ():
            with recoverable():
                _require_known(what, call.name, call, known)
                _check_arguments(call, known[call.name], theory)
    with recoverable():
        read_task(spec.task)
    for call in _with_each_keyword(spec.train) if spec.train else ():
        with recoverable():
            read_train_settings(call, TrainSettings())
    _check_demands(spec, theory)


def _is_ours(spec: ModelSpec) -> bool:
    return spec.algebra.name in signatures.ALGEBRAS


def _check_algebra(expression: Expression, theory: Theory | None) -> None:
    call, known = as_call(expression), signatures.algebras_for(theory)
    installed = (
        entry_points(group=signatures.ENTRY_POINT_GROUP).names if call.name not in known else ()
    )
    if call.name in installed or not call.name:
        return
    _require_known("algebra", call.name, call, [*known, *installed])
    signature = known[call.name]
    with recoverable():
        if theory and signature.needs_words and not theory.has_words:
            message = f"`{call.name}` needs generators, and {theory.name} is not given by them"
            raise AlgebraError(message, call.span, "For laws with variables, use `vectors`.")
    if not signature.readers:  # It takes any number of algebras.
        for part in call.positional:
            with recoverable():
                _check_algebra(part, theory)
        call = replace(call, positional=())
    _check_arguments(call, signature, theory)


def _check_arguments(call: Call, signature: Signature, theory: Theory | None) -> None:
    named = list(signature.of_theory(theory)) if signature.of_theory and theory else []
    if signature.defines:
        named += [part.text for part in parts_of(call) if isinstance(part, Name)]
        named += [word for part in parts_of(call) for word in part.span.text.split('"')[1:2]]
    if theory is None and signature.of_theory:
        named += [keyword.name for keyword in call.keywords]
    names = list(dict.fromkeys([*signature.readers, *named]))
    required = [*signature.required]
    if signature.needs_operations and theory and not call.positional:
        required += [operation.name for operation in theory.operations]
    if signature.of_theory:  # Their places depend on the theory.
        call = replace(call, positional=())
    is_read = False
    for part in _with_each_keyword(call):
        with recoverable():
            arguments = Arguments(part, *names)
            is_read = part is call
            for name in arguments.given.keys() & signature.readers.keys() - set(named):
                with recoverable():
                    _check_argument(arguments, name, signature.readers[name], theory, call)
    for name in required if is_read else ():
        with recoverable():
            arguments.expression(name)


def _check_argument(
    arguments: Arguments, name: str, reader: signatures.Reader, theory: Theory | None, call: Call
) -> None:
    reader(arguments, name)
    value = arguments.expression(name)
    if reader is signatures.ALGEBRA:
        _check_algebra(value, theory)
    elif reader is signatures.FLOW:
        for flow in map(as_call, items_of(value)):
            if flow.name in signatures.FLOWS:
                _check_arguments(flow, signatures.FLOWS[flow.name], theory)
            else:
                _refuse_a_slip("flow", Name(flow.name, flow.span), [*signatures.FLOWS])
    elif reader is signatures.SPACE:
        spaces = [*_SPACES, *(keyword.name for keyword in call.keywords)]
        for part in (each for each in parts_of(value) if isinstance(each, Name)):
            with recoverable():
                _refuse_a_slip("space", part, spaces)


def _refuse_a_slip(what: str, name: Name, known: list[str]) -> None:
    """A name that is unlike all of ours may be one that a program binds."""
    text = name.text.rstrip("0123456789")
    if not {text, name.text} & {*known} and get_close_matches(text, known, cutoff=0.8):
        _require_known(what, name.text, name, known)


def _check_demands(spec: ModelSpec, theory: Theory | None) -> None:
    laws = [law.name for law in spec.theory.laws]
    named = [law.text for demand in spec.demands for law in demand.laws or ()]
    laws += [*{*signatures.ADDED_LAWS} & {*named}, *(call.name for call in spec.invariants)]
    if theory is None or not _is_ours(spec):
        laws += named
    for demand in spec.demands:
        parts = [replace(demand, laws=(law,), options=()) for law in demand.laws or ()]
        parts += [replace(demand, laws=None, options=(option,)) for option in demand.options]
        for part in parts:
            with recoverable():
                demands_by_law(replace(spec, demands=(part,)), laws)
    with recoverable():
        demands_by_law(spec, laws)


def _require_known(
    what: str, name: str, at: Expression, known: Collection[str] | Mapping[str, Signature]
) -> None:
    if name not in known:
        raise AlgebraError(f"there is no {what} `{name}`", at.span, suggest(name, known))


def _with_each_keyword(call: Call) -> Iterator[Call]:
    """Each keyword alone, so that each fault shows, and then the whole call."""
    yield from (replace(call, positional=(), keywords=(each,)) for each in call.keywords)
    yield call
