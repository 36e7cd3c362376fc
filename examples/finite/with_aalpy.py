"""AALpy's passive learners on the same data: Alergia for noisy machines, and RPNI for languages."""

from __future__ import annotations

from functools import partial
from typing import Any

from aalpy import run_Alergia, run_RPNI

from examples.finite.run import Predictor, accuracy, main
from examples.finite.tasks import Task

_DOUBTS = (1.5, 1.0, 0.5, 0.05, 1e-4)
"""Alergia's `eps`: the smaller it is, the more states are merged."""


def fit_aalpy(task: Task, seed: int) -> Predictor:
    words, labels = task.training
    if not isinstance(labels[0], list):
        examples = [*zip(map(tuple, words), labels, strict=True)]
        machine = run_RPNI(examples, "moore", input_completeness="self_loop", print_info=False)
        return lambda words: [machine.execute_sequence(machine.initial_state, x)[-1] for x in words]
    kept = len(words) * 9 // 10
    traces = [[*zip(*each, strict=True)] for each in zip(words[:kept], labels[:kept], strict=True)]
    found = [partial(_likeliest, run_Alergia(traces, "smm", eps)) for eps in _DOUBTS]
    return max(found, key=lambda each: accuracy(each, (words[kept:], labels[kept:])))


def _likeliest(machine: Any, words: list[Any]) -> list[Any]:
    def outputs(word: list[int]) -> Any:
        state = machine.initial_state
        for letter in word:
            steps = state.transitions.get(letter) or [(state, -1, 1)]
            state, output, _ = max(steps, key=lambda step: step[2])
            yield output

    return [[*outputs(word)] for word in words]


if __name__ == "__main__":
    main(fit_aalpy)
