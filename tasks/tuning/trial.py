"""One trial's training, which may run on another host."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial

from models.folders import CURVES, VALIDATION
from tasks.errors import Diverged
from tasks.families import family_named
from tasks.stages.graph import node
from tasks.stages.plan import StagePlan
from tasks.stages.running import stage_key, train

GOING_ON = 33
"""A trial is pruned unless its early score is among this percentage of the complete trials' best."""
KEPT = "kept"
"""The input that holds the stages of earlier trials."""


@dataclass(frozen=True)
class Outcome:
    scores: dict[int, float]
    """On validation data, part-way through each stage."""
    model: str = ""
    """Its folder's name among the kept stages."""
    stop: str = ""


def run_trial(
    family: str,
    plans: Mapping[str, StagePlan],
    complete: Sequence[FrozenTrial],
    label: str,
    inputs: Mapping[str, Path],
    out: Path,
) -> Outcome:
    """Stages are kept by their settings and inputs, so trials that share an α share a GAN. It needs no database."""
    earlier = optuna.create_study(
        direction="maximize", pruner=optuna.pruners.PercentilePruner(GOING_ON, n_startup_trials=2)
    )
    earlier.add_trials(complete)
    trial, made, scores = earlier.ask(), dict(inputs), dict[int, float]()

    def watch(place: int, score: float) -> None:
        trial.report(score, place)
        scores[place] = score
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        for place, (stage, plan) in enumerate(plans.items()):
            needed = {name: made[name] for name in node(family, stage).inputs}
            key = stage_key(stage, plan, needed)
            if (curves := inputs[KEPT] / key / CURVES).exists():
                made[stage] = curves.parent
                for _, score in json.loads(curves.read_bytes()).get(VALIDATION, []):
                    watch(place, score)
            else:
                made[stage], aside = out / key, out / f"{key}.unfinished"
                train(out, family_named(family), stage, plan, needed, aside, f"{label}: {stage}", partial(watch, place))
                aside.rename(made[stage])
    except (optuna.TrialPruned, Diverged) as stop:
        return Outcome(scores, stop="diverged" if isinstance(stop, Diverged) else "was pruned")
    return Outcome(scores, key)
