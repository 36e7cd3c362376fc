"""Whether an attempt calls for another, which attempt is best, and what to warn of."""

from __future__ import annotations

from typing import Any

from algebra_dsl.training.planning import TrainingPlan
from algebra_dsl.training.problem import Problem, Scores

Attempt = dict[str, Any]
"""`weights`, `history`, `metrics`, `scores`, the fields of its `skill`, and polish's `refusal`."""

_NOTABLE, _FAR = 0.02, 0.06
"""Errors beyond the noise, as shares of the error of a constant."""
_AGREEMENT = 1.05
_COST_OF_INEXACTNESS = 1.5


def shortfall_of(
    problem: Problem, plan: TrainingPlan, attempt: Attempt, errors: list[float | None]
) -> str | None:
    """Why this attempt calls for another. `errors` are the pooled errors of all so far."""
    if fault := _fault(problem, plan, attempt):
        return fault
    skill = attempt["skill"]
    if not plan.is_thorough or _is_close(attempt):
        return None
    if skill["excess"] is not None and skill["excess"] > _FAR:
        return "its error is larger than the noise of the examples explains"
    if skill["false_returns"] > _NOTABLE:
        return "it takes long words for short ones, and no example shows that they are alike"
    agreeing = sum(each is not None and each <= _AGREEMENT * skill["pooled"] for each in errors)
    return None if agreeing > 1 else "no other attempt has confirmed that its error is the least"


def is_usable(plan: TrainingPlan, attempt: Attempt) -> bool:
    """Whether it has learned the greater part of what there is, and the user wants no restarts."""
    skill = attempt["skill"]
    error = skill["pooled"] if skill["excess"] is None else skill["excess"]
    return skill["learned"] and error < 0.5 and not plan.settings.restarts


def standing(problem: Problem, plan: TrainingPlan, attempt: Attempt) -> tuple[float, ...]:
    """Orders attempts from worse to better."""
    if plan.is_thorough:
        # What is not exact does worse on long words than its examples show.
        skill = attempt["skill"]
        error = (skill["pooled"] + skill["error"]) / 2 + min(skill["false_returns"], _NOTABLE)
        return (-(_COST_OF_INEXACTNESS * error + _NOTABLE if attempt["refusal"] else error),)
    is_sound = not attempt["metrics"]["collapse"]
    return not _fault(problem, plan, attempt), is_sound, *problem.merit(attempt["scores"])


def warning_about(problem: Problem, plan: TrainingPlan, best: Attempt) -> str | None:
    """What is wrong with the result, and what to try."""
    skill, metrics = best["skill"], best["metrics"]
    tries = f" in {metrics['attempts']} attempts" if metrics["attempts"] > 1 else ""
    larger = "a larger `dim` or `size`, more examples with short ones among them, or another seed"
    if plan.was_pinned:
        larger = "a newly compiled model, since the generators of this one are pinned"
    if _learned_nothing(plan, best):
        guess = "the commonest label" if problem.classifies else "the mean of the targets"
        return (
            f"the model learned nothing{tries}: it predicts no better than {guess}. "
            f"Check that the targets belong to the inputs and obey the laws. Then try {larger}."
        )
    if metrics["collapse"] and not _is_close(best):
        return f"the model has collapsed{tries}: {metrics['collapse']}. Try {larger}."
    if skill and (skill["excess"] or 0) > _NOTABLE:
        return (
            f"the model learned only a part{tries}: equal words show that its error could be "
            f"lower, by {skill['excess']:.0%} of that of a constant. Try {larger}."
        )
    if best["refusal"]:
        return f"the laws are not exact, so long inputs may go wrong: {best['refusal']}."
    doubt = max((metrics["polish"] or {}).get("doubt") or 0, skill["false_returns"] if skill else 0)
    if doubt > _NOTABLE:
        return (
            "the examples do not settle long inputs: at four times their length, expect an "
            f"error of about {doubt:.0%}. Give more examples, or longer ones."
        )
    return None


def _fault(problem: Problem, plan: TrainingPlan, attempt: Attempt) -> str | None:
    if _learned_nothing(plan, attempt):
        return "it predicts no better than a constant"
    # The examples may need no more than a quotient.
    collapse = None if _is_close(attempt) else attempt["metrics"]["collapse"]
    is_wanted = plan.is_thorough or "restarts" in plan.settings.written
    refusal = attempt["refusal"] if is_wanted else None
    return collapse or _missed_goal(problem, plan.settings.goal, attempt["scores"]) or refusal


def _learned_nothing(plan: TrainingPlan, attempt: Attempt) -> bool:
    return plan.judges and not attempt["skill"]["learned"]


def _is_close(attempt: Attempt) -> bool:
    return attempt["skill"] is not None and attempt["skill"]["is_close"]


def _missed_goal(problem: Problem, goal: float | None, scores: Scores) -> str | None:
    if goal is None:
        return None
    accuracy, negated_loss = problem.merit(scores)
    if problem.classifies:
        return (
            f"the accuracy {accuracy:.4g} is below the goal {goal:g}" if accuracy < goal else None
        )
    loss = -negated_loss
    return f"the loss {loss:.4g} is above the goal {goal:g}" if loss > goal else None
