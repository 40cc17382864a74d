"""Asks for trials, scores them, and records the winner."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from tasks.core.jobs import LOCAL, Job, Runner
from tasks.core.progress import say
from tasks.core.store import value_digest
from tasks.core.workspace import Workspace
from tasks.datasets.versions import current_samples
from tasks.domain.recipes import Knob
from tasks.evaluation.bootstrap import resampled
from tasks.evaluation.scoring import metrics_of, rank, score_split
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable
from tasks.ledger.history import History
from tasks.ledger.records import TrialRecord, TuningRecord
from tasks.settings.models import Model
from tasks.settings.params import Params
from tasks.settings.plan import params_of, recipe_stages, set_winner, stage_plan, tuned_stages, winner
from tasks.training.tuning.storage import studies
from tasks.training.tuning.trial import KEPT, TrialResult, run_trial

TRIAL_SHARE = 5
"""A trial runs one step in so many."""
RANDOM_TRIALS = 3
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


def _distribution(hyperparameter: Knob) -> BaseDistribution:
    if hyperparameter.choices:
        return CategoricalDistribution(hyperparameter.choices)
    return FloatDistribution(*hyperparameter.span, log=True)


def choose(trials: Sequence[FrozenTrial]) -> FrozenTrial | None:
    """Return the winning trial, or None if none is complete.

    The first trial has the published values, and wins unless another beats it by more than its standard error.
    """
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete:
        return None
    best = max(complete, key=lambda trial: trial.user_attrs["rank"])
    published = next((trial for trial in complete if trial.user_attrs["published"]), None)
    return published if published and best.values[0] - published.values[0] <= best.user_attrs["error"] else best


@dataclass(frozen=True)
class Tuner:
    """Runs the study of one recipe."""

    workspace: Workspace
    model: Model
    recipe: str
    params: Params
    runner: Runner

    @property
    def _kept(self) -> Path:
        return self.workspace.state / "trials" / self.model.name

    @property
    def hyperparameters(self) -> list[Knob]:
        """Those that no person has set."""
        by_hand = self.params.by_hand.get(self.model.name, {})
        tunable = self.model.family.recipes[self.recipe].knobs
        return [one for one in tunable if one.key not in by_hand.get(one.stage, {})]

    @property
    def study_name(self) -> str:
        """New data, code or settings start a new study. Setting a hyperparameter by hand does not."""
        plans = {
            node.name: stage_plan(self.model, node.name, self.params, {})
            for node in recipe_stages(self.model, self.recipe)
        }
        for hyperparameter in self.model.family.recipes[self.recipe].knobs:
            del plans[hyperparameter.stage]["settings"][hyperparameter.key]
        splits = History.of(self.workspace)[self.model.name].data[-1].record.splits
        return f"{self.model.name}-{self.recipe}-{value_digest([splits['train'], splits['val'], plans])[:12]}"

    def _ask(self, study: optuna.Study, number: int) -> optuna.Trial:
        # Seeded by the count of trials before it: a resumed study neither repeats one, nor skips one that was cut.
        seed = self.params.general.seed + number
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        if number == 0 and not study.get_trials(states=[TrialState.WAITING]):
            published = {one.name: self.params.values(self.model, one.stage)[one.key] for one in self.hyperparameters}
            study.enqueue_trial(published)
        return study.ask({one.name: _distribution(one) for one in self.hyperparameters})

    def _job(self, study: optuna.Study, trial: optuna.Trial, label: str) -> Job[TrialResult]:
        stages = tuned_stages(self.model, self.recipe)
        plans = {node.name: stage_plan(self.model, node.name, self.params, trial.params) for node in stages}
        for plan in plans.values():
            for key in plan["settings"].keys() & {"steps", "close_steps"}:
                plan["settings"][key] = math.ceil(plan["settings"][key] / TRIAL_SHARE)
        paths = {name: self.workspace.root / path for node in stages for name, path in node.inputs.items()}
        inputs = {name: path for name, path in paths.items() if name not in plans} | {KEPT: self._kept}
        complete = study.get_trials(states=[TrialState.COMPLETE])
        work = partial(run_trial, self.model, plans, complete, label, self.workspace.features)
        return Job(work, inputs, self._kept, (self.model.family.name,))

    def _tell(self, study: optuna.Study, trial: optuna.Trial, outcome: TrialResult, label: str, number: int) -> None:
        for step, score in outcome.scores.items():
            trial.report(score, step)
        shown = ", ".join(f"{name} {value:.3g}" for name, value in trial.params.items())
        if not outcome.model:
            say(f"{label} ({shown}) {outcome.stop}")
            study.tell(trial, state=TrialState.PRUNED)
            return
        val = in_split(current_samples(self.workspace, self.model.name), "val")
        rows = score_split(self.workspace, self.model, Runnable(self._kept / outcome.model), val)
        family = self.model.family
        metrics = metrics_of(family, rows)
        ranking = rank(family, metrics)
        spread = resampled(partial(family.metric, family.primary), rows, resamples=200)
        attributes = {"published": number == 0, "rank": ranking, "error": float(spread.std()), "metrics": metrics}
        for key, value in attributes.items():
            trial.set_user_attr(key, value)
        say(f"{label} ({shown}): validation {family.primary} {ranking[0]:.4f}")
        study.tell(trial, ranking[0])

    def _run_wave(self, study: optuna.Study, numbers: range, wanted: int) -> None:
        """So many trials at once. Only this process writes to the study, and in order."""
        labels = [f"{self.model.name} {self.recipe}: trial {number + 1} of {wanted}" for number in numbers]
        trials = [self._ask(study, number) for number in numbers]
        outcomes = self.runner.run(map(partial(self._job, study), trials, labels))
        for trial, outcome, label, number in zip(trials, outcomes, labels, numbers, strict=True):
            self._tell(study, trial, outcome, label, number)

    def _log(self, study: optuna.Study) -> None:
        """Each finished trial becomes a child of the study's MLflow run, once."""
        from tasks.registry.runs import new_run

        if "mlflow_run" not in study.user_attrs:
            with new_run(self.workspace, self.model, f"{self.recipe} tuning", {"study": study.study_name}) as run:
                study.set_user_attr("mlflow_run", run.id)
        parent = study.user_attrs["mlflow_run"]
        for number, trial in list(enumerate(study.get_trials(states=FINISHED), 1))[study.user_attrs.get("logged", 0) :]:
            with new_run(self.workspace, self.model, f"trial {number}", {"state": trial.state.name}, parent) as run:
                run.parameters(trial.params)
                run.metrics("val", trial.user_attrs.get("metrics", {}))
            study.set_user_attr("logged", number)

    def tune(self, storage: optuna.storages.RDBStorage, wanted: int) -> None:
        """Run trials until the study has so many, and record its winner."""
        study = optuna.create_study(
            storage=storage, study_name=self.study_name, direction="maximize", load_if_exists=True
        )
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        while True:
            number = len(study.get_trials(states=FINISHED))
            if study.user_attrs.get("logged", 0) < number:
                self._log(study)
            if number >= wanted:
                break
            self._run_wave(study, range(number, min(number + self.runner.width, wanted)), wanted)
        shutil.rmtree(self._kept, ignore_errors=True)
        finished = study.get_trials(states=FINISHED)
        best = choose(finished)
        if best:
            result = {"study": study.study_name, "trial": finished.index(best) + 1, "values": best.params}
            set_winner(self.workspace, self.model, self.recipe, self.params.general.preset, result)


def tune(workspace: Workspace, model: Model, recipe: str, runner: Runner = LOCAL) -> None:
    """Run trials until the recipe's study has as many as the settings ask for, and record the winner.

    It does nothing if they ask for none, or a person has set every hyperparameter.
    """
    params = params_of(workspace, model)
    asked = params.general.trials
    tuner = Tuner(workspace, model, recipe, params, runner)
    wanted = model.family.recipes[recipe].trials.get(params.general.preset, 0) if asked is None else asked
    if wanted and tuner.hyperparameters:
        with studies(workspace) as storage:
            tuner.tune(storage, wanted)


def tuning_record(workspace: Workspace, model: Model, recipe: str, preset: str) -> TuningRecord | None:
    """Return the study whose winner is in `tuned.yaml`, or None if the recipe was not tuned on this preset."""
    best = winner(workspace, model, recipe, preset)
    if not best:
        return None
    with studies(workspace) as storage:
        study = optuna.create_study(
            storage=storage, study_name=best["study"], direction="maximize", load_if_exists=True
        )
        trials = study.get_trials(states=FINISHED)
    records = [
        TrialRecord(
            number=number,
            values=trial.params,
            state=trial.state.name.lower(),
            score=trial.value if trial.state == TrialState.COMPLETE else None,
        )
        for number, trial in enumerate(trials, 1)
    ]
    return TuningRecord(study=best["study"], winner=best["trial"], trials=tuple(records))
