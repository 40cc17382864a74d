"""Runs a recipe's study: asks for trials, scores them, and records the winner."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property, partial

import optuna
from optuna.trial import FrozenTrial, TrialState

from tasks.core.errors import Diverged
from tasks.core.jobs import LOCAL, Job, Runner
from tasks.core.progress import say
from tasks.core.store import value_digest
from tasks.core.workspace import Workspace
from tasks.domain.recipes import Knob
from tasks.evaluation.bootstrap import resampled
from tasks.evaluation.scoring import decode_rows, encode_rows, metrics_of, rank
from tasks.ledger.history import History
from tasks.settings.models import Model
from tasks.settings.params import Params
from tasks.settings.plan import best_known, params_of, recipe_stages, set_winner, stage_plan, winner
from tasks.training.tuning.confirmation import confirmed
from tasks.training.tuning.plots import keep_plots
from tasks.training.tuning.search import FINISHED, IN_FULL, Point, distributions, next_values, points_of
from tasks.training.tuning.storage import studies
from tasks.training.tuning.tracking import MlflowTracking, Tracking
from tasks.training.tuning.trial import TrialResult, Trials

EARLIER_STUDIES = 12
"""A study starts from at most so many, since old ones say less of today's photos."""
RESAMPLES = 200


def choose(trials: Sequence[FrozenTrial], error: Callable[[FrozenTrial, FrozenTrial], float]) -> FrozenTrial | None:
    """Return the winning trial, or None if none is complete.

    The first has the values in use. It wins unless another beats it by more than the `error` of their difference.
    """
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    for trial in sorted(complete, key=lambda trial: trial.user_attrs["rank"], reverse=True):
        if trials[0] not in complete or trial.values[0] - trials[0].values[0] > error(trial, trials[0]):
            return trial
    return next(iter(complete), None)


@dataclass(frozen=True)
class Tuner:
    """Runs the study of one recipe."""

    workspace: Workspace
    model: Model
    recipe: str
    params: Params
    runner: Runner
    tracking: Tracking
    confirms: bool = True
    """Whether a trial that beats the values in use must beat them in full too."""

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self.workspace, self.model, self.recipe, self.params)

    @property
    def _subject(self) -> dict[str, str]:
        """What the studies that learn from each other have in common."""
        return {"model": self.model.name, "recipe": self.recipe, "preset": self.params.general.preset}

    @cached_property
    def knobs(self) -> list[Knob]:
        return self.params.knobs(self.model, self.recipe)

    @cached_property
    def study_name(self) -> str:
        """New data, code, spaces or settings start a new study. Setting a hyperparameter by hand does not."""
        plans = {
            node.name: stage_plan(self.model, node.name, self.params, {})
            for node in recipe_stages(self.model, self.recipe)
        }
        tunable = self.params.tunable(self.model, self.recipe)
        for knob in tunable:
            del plans[knob.stage]["settings"][knob.key]
        splits = History.of(self.workspace)[self.model.name].data[-1].record.splits
        basis = [splits["train"], splits["val"], plans, list(map(asdict, tunable)), self.params.general.trial_share]
        return f"{self.model.name}-{self.recipe}-{value_digest(basis)[:12]}"

    def _earlier(self, storage: optuna.storages.RDBStorage) -> list[list[Point]]:
        """The points of the other studies of this recipe and preset, newest first."""
        # A study of format 1 does not say what it is of, but `tuned.yaml` names the last.
        last = winner(self.workspace, self.model, self.recipe, self.params.general.preset).get("study")
        others = [
            study
            for study in storage.get_all_studies()
            if study.study_name != self.study_name
            and (study.study_name == last or self._subject.items() <= study.user_attrs.items())
        ]
        others.sort(key=lambda study: study.user_attrs.get("started", ""), reverse=True)
        loaded = (optuna.load_study(study_name=study.study_name, storage=storage) for study in others[:EARLIER_STUDIES])
        return [points_of(one.get_trials(states=FINISHED), self.knobs, one.user_attrs.get(IN_FULL)) for one in loaded]

    def _ask(self, study: optuna.Study, earlier: Sequence[Sequence[Point]]) -> optuna.Trial:
        """The values follow from the trials so far, so a resumed study neither repeats one nor skips one."""
        if not study.get_trials(states=[TrialState.WAITING]):
            trials = study.get_trials(states=[*FINISHED, TrialState.RUNNING])
            start = best_known(self.workspace, self.model, self.recipe, self.params)
            start |= {name: value for trial in trials[:1] for name, value in trial.params.items() if name in start}
            study.enqueue_trial(dict(next_values(self.knobs, start, trials, earlier, self.params.general.seed)))
        trial = study.ask(distributions(self.knobs))
        trial.set_user_attr("actor", self.workspace.actor)
        return trial

    def _job(self, study: optuna.Study, trial: optuna.Trial, label: str) -> Job[TrialResult]:
        complete = study.get_trials(states=[TrialState.COMPLETE])
        record = self.tracking.recorder(trial) if self.runner is LOCAL else None
        return self._trials.job(trial.params, label, record, self.params.general.trial_share, complete)

    def _tell(self, study: optuna.Study, trial: optuna.Trial, outcome: TrialResult, label: str) -> None:
        for step, score in outcome.scores.items():
            trial.report(score, step)
        shown = ", ".join(f"{name} {value:.3g}" for name, value in trial.params.items())
        folders = self._trials.folders(outcome)
        if outcome.stop:
            say(f"{label} ({shown}): {outcome.stop}")
            trial.set_user_attr("stop", outcome.stop)
            self.tracking.end_trial(trial, folders)
            study.tell(trial, state=TrialState.PRUNED)
            return
        family = self.model.family
        rows = self._trials.rows(outcome)
        metrics = metrics_of(family, rows)
        ranking = rank(family, metrics)
        attributes = {"rank": ranking, "metrics": metrics, "rows": self.workspace.store.put(encode_rows(rows))}
        for key, value in attributes.items():
            trial.set_user_attr(key, value)
        say(f"{label} ({shown}): validation {family.primary} {ranking[0]:.4f}")
        self.tracking.end_trial(trial, folders)
        study.tell(trial, ranking[0])

    def _run_wave(self, study: optuna.Study, earlier: Sequence[Sequence[Point]], numbers: range, wanted: int) -> None:
        """Run so many trials at once. Only this process writes to the study, and in order."""
        labels = [f"{self.model.name} {self.recipe}: trial {number} of {wanted}" for number in numbers]
        trials = [self._ask(study, earlier) for _ in numbers]
        with ExitStack() as running:
            for trial, number in zip(trials, numbers, strict=True):
                running.enter_context(self.tracking.trial(study, trial, number))
            outcomes = self.runner.run(map(partial(self._job, study), trials, labels, strict=True))
            for trial, outcome, label in zip(trials, outcomes, labels, strict=True):
                self._tell(study, trial, outcome, label)

    def _error(self, one: FrozenTrial, other: FrozenTrial) -> float:
        """Return the standard error of two trials' difference, from resampling the same validation groups for both."""
        family = self.model.family
        rows = (decode_rows(self.workspace.store.get(trial.user_attrs["rows"])) for trial in (one, other))
        table = resampled(partial(family.metric, family.primary), *rows, resamples=RESAMPLES)
        return float((table[:, 0] - table[:, 1]).std()) if len(table) else 0.0

    def _conclude(self, study: optuna.Study, earlier: Sequence[Sequence[Point]]) -> None:
        finished = study.get_trials(states=FINISHED)
        best = choose(finished, self._error)
        is_short = self.confirms and self.params.general.trial_share < 1
        if is_short and best and best is not finished[0] and finished[0].state == TrialState.COMPLETE:
            best = confirmed(self._trials, self.tracking, study, finished, best)
        shutil.rmtree(self._trials.kept, ignore_errors=True)
        number = finished.index(best) + 1 if best else 0
        if study.user_attrs.get("plotted") != len(finished):
            keep_plots(self.workspace, study, self.knobs, earlier, number, self.model.family.primary)
            study.set_user_attr("plotted", len(finished))
        self.tracking.conclude(study, number)
        if not best:
            raise Diverged(f"Every trial of {self.model.name} {self.recipe} diverged. Search lower learning rates.")
        result = {"study": study.study_name, "trial": number, "values": best.params}
        set_winner(self.workspace, self.model, self.recipe, self.params.general.preset, result)

    def tune(self, storage: optuna.storages.RDBStorage, wanted: int) -> None:
        """Run trials until the study has so many, and record its winner."""
        study = optuna.create_study(
            storage=storage, study_name=self.study_name, direction="maximize", load_if_exists=True
        )
        if "started" not in study.user_attrs:
            for key, value in (self._subject | {"started": datetime.now(UTC).isoformat()}).items():
                study.set_user_attr(key, value)
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        earlier = self._earlier(storage)
        done = len(study.get_trials(states=FINISHED))
        if done < wanted:
            study.set_user_attr("earlier_trials", sum(map(len, earlier)))
            with self.tracking.study(study):
                for first in range(done + 1, wanted + 1, self.runner.width):
                    self._run_wave(study, earlier, range(first, min(first + self.runner.width, wanted + 1)), wanted)
        self._conclude(study, earlier)


def tune(workspace: Workspace, model: Model, recipe: str, runner: Runner = LOCAL) -> None:
    """Run trials until the recipe's study has as many as the settings ask for, and record the winner.

    It does nothing if they ask for none, or a person has set every hyperparameter. If every trial diverges, it raises
    Diverged.
    """
    params = params_of(workspace, model)
    wanted = params.trials(model, recipe)
    if wanted:
        tracking = MlflowTracking(workspace, model, recipe)
        with studies(workspace) as storage:
            Tuner(workspace, model, recipe, params, runner, tracking).tune(storage, wanted)
