"""A start for learned matrices from a small automaton, where the labels of words are classes.

A label often says where a word takes one of a few points. Descent seldom finds such an action if
short words rarely reach some of the points, and state merging does.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.words.matrices import LearnedMatrices
from algebra_dsl.compiler import Model
from algebra_dsl.training.readout_layers import holds_linear_maps, linear_layers, write_readout

_LOGIT = 12.0


@torch.no_grad()
def machine_starts(model: Model, words: Tensor, labels: Tensor) -> Iterator[tuple[Model, int]]:
    """Copies of `model`, which is on the CPU, that read words from the left and from the right.

    Each comes with the number of its automaton's transitions and labels.
    """
    algebra, theory = model.algebra, model.theory
    assert isinstance(algebra, LearnedMatrices)
    count, blocks, size, _ = algebra.shape
    is_plain = blocks == 1 and model.invariant is None and holds_linear_maps(model.readout)
    if labels.is_floating_point() or labels.ndim > 1 or model.out_size < 2 or not is_plain:
        return
    from algebra_dsl.algebras.finite.search import inference  # It needs scipy.
    from algebra_dsl.algebras.finite.search.traces import Traces

    places = np.full(2 * count + 1, -1)
    places[list(theory.alphabet)] = range(len(theory.alphabet))
    for way in (1, -1):
        letters, seed = places[words.numpy()[:, ::way]], int(torch.randint(2**31, ()))
        traces = Traces.of(letters, labels.numpy(), len(theory.alphabet), model.out_size)
        relations = [(lhs[::way], rhs[::way]) for lhs, rhs in inference.relations_of(theory)]
        merged, _ = inference.merged_machine(traces, size, seed)
        machine = inference.repaired(merged, relations, traces, seed, size)
        if machine is None or len(machine) < 2 or (marks := machine.state_labels()) is None:
            continue
        moves = np.tile(np.arange(size), (count, 1))
        moves[:, : len(machine)] = machine.targets.T[:count]
        generators, reader = np.eye(size)[moves], np.zeros((model.out_size, size, size))
        reader[marks, 0, np.arange(len(marks))] = _LOGIT
        if way < 0:
            generators, reader = generators.swapaxes(1, 2), reader.swapaxes(1, 2)
        start = copy.deepcopy(model).double()
        assert isinstance(start.algebra, LearnedMatrices)
        start.algebra.pin(torch.tensor(generators[:, None]))
        biases = int(linear_layers(model.readout)[0].bias is not None)
        weights = np.pad(reader.reshape(len(reader), -1), ((0, 0), (0, biases)))
        write_readout(start.readout, torch.from_numpy(weights))
        yield start, (count + 1) * len(machine)
