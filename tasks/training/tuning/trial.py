"""One trial's training, which may run on another host."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial

from models.folders import CURVES, VALIDATION
from tasks.core.errors import Diverged
from tasks.settings.graph import node
from tasks.settings.models import Model
from tasks.settings.plan import StagePlan
from tasks.training.stages import stage_key, train

GOING_ON = 33
"""A trial is pruned unless its early score is among this percentage of the complete trials' best."""
KEPT = "kept"
"""The input that holds the stages of earlier trials."""


@dataclass(frozen=True)
class TrialResult:
    scores: dict[int, float]
    """On validation data, part-way through each stage."""
    model: str = ""
    """Its folder's name among the kept stages."""
    stop: str = ""


def run_trial(
    model: Model,
    plans: Mapping[str, StagePlan],
    complete: Sequence[FrozenTrial],
    label: str,
    features: Path,
    inputs: Mapping[str, Path],
    out: Path,
) -> TrialResult:
    """Stages are kept by their settings and inputs, so trials that share an α share a GAN. It needs no database.

    `features` is the workspace's cache, which another host goes without.
    """
    cache = features if features.parent.is_dir() else None
    earlier = optuna.create_study(
        direction="maximize", pruner=optuna.pruners.PercentilePruner(GOING_ON, n_startup_trials=2)
    )
    earlier.add_trials(complete)
    trial = earlier.ask()
    made = dict(inputs)
    scores = dict[int, float]()

    def watch(place: int, score: float) -> None:
        trial.report(score, place)
        scores[place] = score
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        for place, (stage, plan) in enumerate(plans.items()):
            needed = {name: made[name] for name in node(model.name, stage).inputs}
            key = stage_key(stage, plan, needed)
            curves = inputs[KEPT] / key / CURVES
            if curves.exists():
                made[stage] = curves.parent
                for _, score in json.loads(curves.read_bytes()).get(VALIDATION, []):
                    watch(place, score)
            else:
                made[stage] = out / key
                aside = out / f"{key}.unfinished"
                train(out, model, stage, plan, needed, aside, f"{label}: {stage}", partial(watch, place), cache)
                aside.rename(made[stage])
    except (optuna.TrialPruned, Diverged) as stop:
        return TrialResult(scores, stop="diverged" if isinstance(stop, Diverged) else "was pruned")
    return TrialResult(scores, key)
