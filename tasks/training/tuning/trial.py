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
from tasks.core.jobs import Job
from tasks.core.workspace import Workspace
from tasks.datasets.versions import current_samples
from tasks.evaluation.scoring import Row, score_split
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable
from tasks.settings.graph import node
from tasks.settings.models import Model
from tasks.settings.params import Params
from tasks.settings.plan import StagePlan, stage_plan, tuned_stages
from tasks.training.stages import stage_key, train

GOING_ON = 33
"""A trial is pruned unless its early score is among this percentage of the complete trials' best."""
NEVER_PRUNED = 3
"""A study's first trials, since an early score favours a high learning rate."""
Recorder = Callable[[str, str, int, float], None]
"""Takes a stage, a curve, a step and its value."""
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
    share: float | None,
    features: Path,
    record: Recorder | None,
    inputs: Mapping[str, Path],
    out: Path,
) -> TrialResult:
    """Stages are kept by their settings and inputs, so trials that share an α share a GAN. It needs no database.

    `features` is the workspace's cache, and `record` takes each point of a stage's curves. Another host has neither.
    Without a `share`, it is the final run itself, and is never pruned.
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
            plan = plan | {"share": share} if share else plan
            key = stage_key(stage, plan, needed)
            curves = inputs[KEPT] / key / CURVES
            if curves.exists():
                made[stage] = curves.parent
                for _, score in json.loads(curves.read_bytes()).get(VALIDATION, []) if share else ():
                    watch(place, score)
            else:
                made[stage] = out / key
                aside = out / f"{key}.unfinished"
                run = Run(features=cache, watch=partial(watch, place), share=share) if share else Run(features=cache)
                run = replace(run, record=partial(record, stage)) if record else run
                train(out, model, stage, plan, needed, aside, f"{label}: {stage}", run)
                aside.rename(made[stage])
            finished[stage] = key
    except (optuna.TrialPruned, Diverged) as stop:
        return TrialResult(scores, finished, "diverged" if isinstance(stop, Diverged) else "pruned")
    return TrialResult(scores, finished)


@dataclass(frozen=True)
class Trials:
    """Makes the jobs of one recipe's trials, and scores what they trained."""

    workspace: Workspace
    model: Model
    recipe: str
    params: Params

    @property
    def kept(self) -> Path:
        """The folder of the stages that the trials so far have trained."""
        return self.workspace.state / "trials" / self.model.name

    def job(
        self,
        values: Mapping[str, float],
        label: str,
        record: Recorder | None,
        share: float | None = None,
        complete: Sequence[FrozenTrial] = (),
    ) -> Job[TrialResult]:
        """Return the job that trains with these hyperparameters. The `complete` trials decide on pruning."""
        stages = tuned_stages(self.model, self.recipe, self.params)
        plans = {stage.name: stage_plan(self.model, stage.name, self.params, values) for stage in stages}
        paths = {name: self.workspace.root / path for stage in stages for name, path in stage.inputs.items()}
        inputs = {name: path for name, path in paths.items() if name not in plans} | {KEPT: self.kept}
        work = partial(run_trial, self.model, plans, complete, label, share, self.workspace.features, record)
        return Job(work, inputs, self.kept, (self.model.family.name,))

    def folders(self, outcome: TrialResult) -> dict[str, Path]:
        """Return the folder of each stage that a trial finished."""
        return {stage: self.kept / name for stage, name in outcome.stages.items()}

    def rows(self, outcome: TrialResult) -> list[Row]:
        """Score a finished trial's model on the validation split."""
        final = self.folders(outcome)[self.model.family.recipes[self.recipe].final]
        val = in_split(current_samples(self.workspace, self.model.name), "val")
        return score_split(self.workspace, self.model, Runnable(final), val)
