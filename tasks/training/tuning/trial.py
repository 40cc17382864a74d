"""One trial's training, which may run on another host."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial

from models.folders import CURVES, VALIDATION
from models.run import Run
from tasks.core.errors import Diverged
from tasks.settings.graph import node
from tasks.settings.models import Model
from tasks.settings.plan import StagePlan
from tasks.training.stages import stage_key, train

GOING_ON = 33
"""A trial is pruned unless its early score is among this percentage of the complete trials' best."""
NEVER_PRUNED = 3
"""A study's first trials, since an early score favours a high learning rate."""
KEPT = "kept"
"""The input that holds the stages of earlier trials."""


@dataclass(frozen=True)
class TrialResult:
    scores: dict[int, float]
    """On validation data, part-way through each stage."""
    stages: dict[str, str]
    """The name of each finished stage's folder among the kept ones."""
    stop: str = ""
    """Why it has no model: `pruned` or `diverged`."""


def run_trial(
    model: Model,
    plans: Mapping[str, StagePlan],
    complete: Sequence[FrozenTrial],
    label: str,
    share: float,
    features: Path,
    record: Callable[[str, str, int, float], None] | None,
    inputs: Mapping[str, Path],
    out: Path,
) -> TrialResult:
    """Stages are kept by their settings and inputs, so trials that share an α share a GAN. It needs no database.

    `features` is the workspace's cache, and `record` takes each point of a stage's curves. Another host has neither.
    """
    cache = features if features.parent.is_dir() else None
    earlier = optuna.create_study(
        direction="maximize", pruner=optuna.pruners.PercentilePruner(GOING_ON, n_startup_trials=NEVER_PRUNED)
    )
    earlier.add_trials(complete)
    trial = earlier.ask()
    made = dict(inputs)
    scores = dict[int, float]()
    finished = dict[str, str]()

    def watch(place: int, score: float) -> None:
        trial.report(score, place)
        scores[place] = score
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        for place, (stage, plan) in enumerate(plans.items()):
            needed = {name: made[name] for name in node(model.name, stage).inputs}
            key = stage_key(stage, plan | {"share": share}, needed)
            curves = inputs[KEPT] / key / CURVES
            if curves.exists():
                made[stage] = curves.parent
                for _, score in json.loads(curves.read_bytes()).get(VALIDATION, []):
                    watch(place, score)
            else:
                made[stage] = out / key
                aside = out / f"{key}.unfinished"
                run = Run(features=cache, watch=partial(watch, place), share=share)
                run = replace(run, record=partial(record, stage)) if record else run
                train(out, model, stage, plan | {"share": share}, needed, aside, f"{label}: {stage}", run)
                aside.rename(made[stage])
            finished[stage] = key
    except (optuna.TrialPruned, Diverged) as stop:
        return TrialResult(scores, finished, "diverged" if isinstance(stop, Diverged) else "pruned")
    return TrialResult(scores, finished)
