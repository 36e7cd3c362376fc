"""How tables are learned and rounded: by a search where the examples allow one, else by descent."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.finite.base import as_array, choose
from algebra_dsl.algebras.finite.machines import reachable
from algebra_dsl.algebras.finite.search.completion import Completion, Tables, identities_of
from algebra_dsl.algebras.finite.search.inference import (
    labelled,
    merged_machine,
)
from algebra_dsl.algebras.finite.search.models import cayley_targets, finite_model, multiplication
from algebra_dsl.algebras.finite.search.refining import ScoredMachine
from algebra_dsl.algebras.finite.search.traces import Traces
from algebra_dsl.algebras.finite.table import OperationTables
from algebra_dsl.algebras.shared.self_fitting import Labelled, TrainingData
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import pad_words
from algebra_dsl.theory import Letters

_WORK, _WORK_OF_A_REPAIR = 1.5e9, 5e8
_STEPS, _RATE, _BATCH, _LAW_WEIGHT = 250, 0.1, 256, 10.0
_FLOOR = 1e-3
"""Added to the probability of a label, so that a wrong one cannot pull without limit."""
_SPELLINGS, _LONGEST_SPELLING = 20_000, 10
_CLEAR_MAJORITY = 0.7
_MOST_POSITIONS, _MOST_JUDGED = 400_000, 5_000


def learn_tables(algebra: OperationTables, data: TrainingData, seed: int) -> None:
    if data.training is not None:
        _learn_from_words(algebra, data, data.training, seed)
    elif data.entries:
        _learn_from_entries(algebra, data, seed)
    elif found := finite_model(algebra.theory, algebra.arities, algebra.size, seed):
        count = max([1, *(len(table) for table in found.values() if table.ndim)])
        algebra.set_tables(found, np.arange(count))
    else:
        raise AlgebraError(
            f"no model of {algebra.theory.name} with {algebra.size} elements was found",
            hint="There may be none. Try another `size`, or give some entries as `examples`.",
        )


def round_tables(algebra: OperationTables, data: TrainingData, seed: int) -> bool:
    """The entries that the weights are surest of stay, and the laws decide the others."""
    scores = {x: as_array(algebra.weights_of(x).log_softmax(-1)) for x in algebra.arities}
    members = np.arange(algebra.size)
    if algebra.theory.generators and not data.entries:
        members = _generated({name: each.argmax(-1) for name, each in scores.items()})
    scores = {name: each[np.ix_(*[members] * each.ndim)] for name, each in scores.items()}
    known = {x: np.array(members.searchsorted(at)) for x, at in _named(algebra, data).items()}
    identities = identities_of(algebra.theory)
    completion = Completion(algebra.arities, identities, len(members), _WORK_OF_A_REPAIR)
    if found := completion.solve(known, seed, scores):
        algebra.set_tables(found, members)
        algebra.in_use = algebra.floats(np.isin(np.arange(algebra.size), members))
    return found is not None


def _generated(tables: Tables) -> np.ndarray:
    members = np.zeros(0, np.int64)
    while True:
        results = (table[np.ix_(*[members] * table.ndim)].ravel() for table in tables.values())
        if len(reached := np.unique(np.concatenate([*results]))) == len(members):
            return members
        members = reached


def _named(algebra: OperationTables, data: TrainingData) -> dict[str, int]:
    """The generators that are labels, and their elements."""
    classes = {label: at for at, label in enumerate(data.classes)}
    return {name: classes[name] for name in algebra.theory.generators if name in classes}


def _learn_from_entries(algebra: OperationTables, data: TrainingData, seed: int) -> None:
    known, size = {}, algebra.size
    for name, rows in data.entries.items():
        votes = np.zeros((size,) * rows.shape[1], np.int32)
        np.add.at(votes, tuple(rows.T), 1)
        known[name] = np.where(votes.any(-1), votes.argmax(-1), -1)
    completion = Completion(algebra.arities, identities_of(algebra.theory), size, _WORK)
    if found := completion.solve(known, seed):
        algebra.set_tables(found, np.arange(size))
        return

    def probabilities() -> Tensor:
        parts = data.entries.items()
        return torch.cat(
            [algebra.weights_of(x).softmax(-1)[(*rows.T,)].ravel() for x, rows in parts]
        )

    # Every instance of a law counts alike, or the few about constants would flatten the tables.
    most = max((len(law.variables) for law in algebra.theory.laws), default=0)
    laws = {x.name: _LAW_WEIGHT * size ** (len(x.variables) - most) for x in algebra.theory.laws}
    algebra.reset_parameters()
    _descend(algebra, probabilities, {}, _STEPS, laws)


def _learn_from_words(
    algebra: OperationTables, data: TrainingData, training: Labelled, seed: int
) -> None:
    traces = algebra.traces(training, len(data.classes)).first(_MOST_POSITIONS)
    judged, named = data.validation or training, _named(algebra, data)
    examples, searched, errors = _majorities(training), None, np.inf
    for tables, members in _tables_of_machines(algebra, traces, named, seed):
        algebra.set_tables(tables, members)
        if _errors(algebra, _as_arrays(examples)) == 0:
            return
        if (count := _errors(algebra, judged)) < errors:
            searched, errors = _weights(algebra), count
    letters = {algebra.theory.generators.index(name) + 1: at for name, at in named.items()}
    pools = [_as_arrays(examples), _as_arrays(_respelled(examples, letters, Random(seed)))]

    def probabilities() -> Tensor:
        parts = []
        for words, labels in pools:
            rows = torch.randperm(len(words))[:_BATCH].numpy()
            outputs = algebra.represent(torch.from_numpy(words[rows]))
            parts.append(outputs[np.arange(len(rows)), labels[rows]])
        return torch.cat(parts)

    algebra.reset_parameters()
    _descend(algebra, probabilities, named, 2 * _STEPS, {})
    # Laws that no table can keep together with the examples only do harm, so they are on trial.
    lawless, before = _weights(algebra), _errors(algebra, judged)
    if before > 1:
        laws = {law.name: _LAW_WEIGHT for law in algebra.theory.laws}
        _descend(algebra, probabilities, named, _STEPS // 2, laws)
        if _errors(algebra, judged) >= before - np.sqrt(before):
            algebra.load_state_dict(lawless)
    if searched and errors <= _errors(algebra, judged) + np.sqrt(errors):
        algebra.load_state_dict(searched)


def _tables_of_machines(
    algebra: OperationTables, traces: Traces, named: dict[str, int], seed: int
) -> Iterator[tuple[Tables, np.ndarray]]:
    """Lawful tables whose elements are the states of a machine, and the place of each element."""
    theory, skipped = algebra.theory, int(algebra.theory.kind == "semigroup")
    machine, _ = merged_machine(traces, algebra.size + skipped, seed)
    options, whole = [machine.targets], cayley_targets(theory, algebra.size)
    if whole is not None:
        is_better = traces.errors(labelled(traces, whole)[0]) <= traces.errors(machine)
        options.insert(0 if is_better else 1, whole)
    for targets in options:
        if skipped:  # No word may lead back to the start.
            targets = reachable(np.vstack([targets[:1], targets]) + 1)[0]
        if (tables := _lawful_tables(algebra, traces, targets, seed)) is not None:
            given = {int(tables[name]): at for name, at in named.items()}
            members = _places(traces, targets, skipped, given)
            if members.max() < algebra.size and len(given) == len(named):
                yield tables, members


def _lawful_tables(
    algebra: OperationTables, traces: Traces, targets: np.ndarray, seed: int
) -> Tables | None:
    """The transitions that many words take stay, and the laws decide the other products."""
    theory, roles = algebra.theory, algebra.theory.word_operations
    assert roles is not None
    tables, uses = multiplication(theory, targets), ScoredMachine(traces, targets).uses
    count = len(tables[roles.product])
    trust = {name: np.full(table.shape, 0.1) for name, table in tables.items()}
    for letter, name in enumerate(theory.generators):
        trust[roles.product][:, tables[name]] += uses[-count:, letter]
    wishes = {name: np.eye(count)[tables[name]] * trust[name][..., None] for name in tables}
    known = {name: tables[name] for name in theory.generators}
    completion = Completion(algebra.arities, identities_of(theory), count, _WORK_OF_A_REPAIR)
    return completion.solve(known, seed, wishes)


def _places(traces: Traces, targets: np.ndarray, skipped: int, given: dict[int, int]) -> np.ndarray:
    """For each state the element of its commonest label, or a spare one if that is taken."""
    states = np.append(targets, 0)[traces.transitions(targets)[traces.labelled]] - skipped
    pairs = Counter(zip(states.tolist(), traces.labels[traces.labelled].tolist(), strict=True))
    places = dict(given)
    for (state, label), _ in pairs.most_common():
        if state not in places and label not in places.values():
            places[state] = label
    spares = iter(range(traces.label_count, traces.label_count + len(targets)))
    count = len(targets) - skipped
    return np.array([places[at] if at in places else next(spares) for at in range(count)])


def _majorities(examples: Labelled) -> dict[Letters, Counter[int]]:
    """How often each word, or each short prefix, has each label."""
    counts: dict[Letters, Counter[int]] = defaultdict(Counter)
    for word, labels in zip(*(each.tolist() for each in examples), strict=True):
        ends = (
            enumerate(labels[:_LONGEST_SPELLING], 1)
            if isinstance(labels, list)
            else [(None, labels)]
        )
        for end, label in ends:
            if label >= 0:
                counts[tuple(filter(None, word[:end]))][label] += 1
    return counts


def _respelled(
    examples: dict[Letters, Counter[int]], elements: dict[int, int], random: Random
) -> dict[Letters, Counter[int]]:
    """More examples: a word that equals a generator may stand for it in any other word."""
    spellings: dict[int, list[Letters]] = defaultdict(list)
    for word, counts in examples.items():
        ((label, count),) = counts.most_common(1)
        if count >= _CLEAR_MAJORITY * counts.total():
            spellings[label] += [word] * count
            elements = ({word[0]: label} if len(word) == 1 else {}) | elements
    words, longer = [word for word in examples if word], dict(examples)
    for original in random.choices(words, k=_SPELLINGS) if elements and words else ():
        word, length = original, random.randint(2, _LONGEST_SPELLING)
        for _ in range(length):
            at = random.randrange(len(word))
            if len(word) < length and (choices := spellings.get(elements.get(word[at], -1))):
                word = word[:at] + (random.choice(choices) or word[at : at + 1]) + word[at + 1 :]
        longer.setdefault(word, examples[original])
    return longer


def _as_arrays(examples: dict[Letters, Counter[int]]) -> Labelled:
    labels = [counts.most_common(1)[0][0] for counts in examples.values()]
    return pad_words(list(examples)).numpy(), np.array(labels)


def _weights(algebra: OperationTables) -> dict[str, Tensor]:
    return {name: each.clone() for name, each in algebra.state_dict().items()}


@torch.no_grad()
def _errors(algebra: OperationTables, examples: Labelled) -> int:
    words, labels = (torch.from_numpy(each[:_MOST_JUDGED]) for each in examples)
    outputs = algebra.represent(words) if labels.ndim == 1 else algebra.embed_prefixes(words)
    return int(((outputs.argmax(-1) != labels) & (labels >= 0)).sum())


@torch.enable_grad()
def _descend(
    algebra: OperationTables,
    probabilities: Callable[[], Tensor],
    fixed: dict[str, int],
    steps: int,
    laws: dict[str, float],
) -> None:
    """Raise the `probabilities` of the examples, and keep the laws. `fixed` constants stay."""
    for name, element in fixed.items():
        choose(algebra.weights_of(name), np.array(element))
    free: Sequence[Tensor] = [algebra.weights_of(x) for x in algebra.arities if x not in fixed]
    optimizer = torch.optim.Adam(free, _RATE)
    for _ in range(steps):
        optimizer.zero_grad()
        (algebra.penalty(laws) - (probabilities() + _FLOOR).log().mean()).backward()
        optimizer.step()
