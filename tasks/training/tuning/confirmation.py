"""The last step of a study. Values that win a short trial can lose in full, so both sides train in full once."""

import shutil
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from tasks.core.progress import say
from tasks.evaluation.scoring import metrics_of, rank
from tasks.training.stages import trained_ahead
from tasks.training.tuning.search import IN_FULL, result_in_full
from tasks.training.tuning.tracking import Tracking
from tasks.training.tuning.trial import Trials


def _train_in_full(trials: Trials, tracking: Tracking, study: optuna.Study, trial: FrozenTrial, number: int) -> None:
    """It runs on this host, as the final run does. The study's attribute gets its result."""
    family = trials.model.family
    label = f"{trials.model.name} {trials.recipe}: trial {number} in full"
    with tracking.in_full(study, trial, number) as record:
        job = trials.job(trial.params, label, record)
        outcome = job.work(job.inputs, job.out)
        metrics = {} if outcome.stop else metrics_of(family, trials.rows(outcome))
        ranking = rank(family, metrics) if metrics else None
        say(f"{label}: " + (f"validation {family.primary} {ranking[0]:.4f}" if ranking else outcome.stop))
        result = {"rank": ranking, "metrics": metrics, "stages": outcome.stages}
        study.set_user_attr(IN_FULL, study.user_attrs.get(IN_FULL, {}) | {str(trial.number): result})


def confirmed(
    trials: Trials, tracking: Tracking, study: optuna.Study, finished: Sequence[FrozenTrial], best: FrozenTrial
) -> FrozenTrial:
    """Return `best` if it also beats the first trial when both train in full, and else the first.

    The stages of the one that is returned are left for the final run, which then need not train.
    """

    def result(trial: FrozenTrial) -> dict[str, Any]:
        return result_in_full(study.user_attrs, trial)

    for trial in (finished[0], best):
        if not result(trial):
            with tracking.study(study):
                _train_in_full(trials, tracking, study, trial, finished.index(trial) + 1)
    # One that diverged has no rank, and `max` keeps the first of two equals.
    winner = max((finished[0], best), key=lambda trial: list(result(trial)["rank"] or ()))
    for key in result(winner)["stages"].values():
        ready = trained_ahead(trials.workspace, key)
        if (trials.kept / key).exists() and not ready.exists():
            ready.parent.mkdir(exist_ok=True)
            shutil.move(trials.kept / key, ready)
    return winner
