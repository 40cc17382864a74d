"""Optuna: short trials of a recipe's knobs on validation data, in a study that survives a restart."""

import json
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import optuna
import sqlalchemy as sa
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from models.folders import CURVES, VALIDATION
from tasks.errors import Diverged, ServiceError
from tasks.family import Family, Knob
from tasks.intake.data_set import current_samples
from tasks.intake.manifest import in_split
from tasks.plan import params_of, recipe_stages, set_winner, stage_plan, tuned_stages, winner
from tasks.progress import say
from tasks.promotion.bootstrap import resampled
from tasks.promotion.history import History
from tasks.promotion.records import TrialRecord, TuningRecord
from tasks.scoring import metrics_of, rank, score_split
from tasks.settings.params import Params
from tasks.stages import stage_key, train
from tasks.store import value_digest
from tasks.workspace import Workspace

TRIAL_SHARE = 5
"""A trial runs one step in so many."""
RANDOM_TRIALS = 3
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)

optuna.logging.set_verbosity(optuna.logging.ERROR)


def _storage(workspace: Workspace) -> str:
    return sa.URL.create("sqlite", database=str(workspace.state / "optuna.db")).render_as_string()


def _distribution(knob: Knob) -> BaseDistribution:
    return CategoricalDistribution(knob.choices) if knob.choices else FloatDistribution(*knob.span, log=True)


def choose(trials: Sequence[FrozenTrial]) -> FrozenTrial | None:
    """The first trial has the published values, which stand unless another wins by more than its standard error."""
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete:
        return None
    best = max(complete, key=lambda trial: trial.user_attrs["rank"])
    published = next((trial for trial in complete if trial.user_attrs["published"]), None)
    return published if published and best.values[0] - published.values[0] <= best.user_attrs["error"] else best


@dataclass(frozen=True)
class Tuner:
    workspace: Workspace
    family: Family
    recipe: str
    params: Params

    @property
    def knobs(self) -> list[Knob]:
        """Those that no person has set."""
        by_hand = self.params.by_hand.get(self.family.name, {})
        return [knob for knob in self.family.recipes[self.recipe].knobs if knob.key not in by_hand.get(knob.stage, {})]

    @property
    def study_name(self) -> str:
        """New data, code or settings start a new study. Setting a knob by hand does not."""
        plans = {
            node.name: stage_plan(self.family, node.name, self.params, {})
            for node in recipe_stages(self.family, self.recipe)
        }
        for knob in self.family.recipes[self.recipe].knobs:
            del plans[knob.stage]["settings"][knob.key]
        splits = History.of(self.workspace)[self.family.name].data[-1].record.splits
        return f"{self.family.name}-{self.recipe}-{value_digest([splits['train'], splits['val'], plans])[:12]}"

    def _train(self, values: Mapping[str, float], label: str, watch: Callable[[int, float], None]) -> Path:
        """Stages are kept by their settings and inputs, so trials that share an α share a GAN."""
        made: dict[str, Path] = {}
        stages = tuned_stages(self.family, self.recipe)
        for place, node in enumerate(stages):
            plan = stage_plan(self.family, node.name, self.params, values)
            plan["settings"]["steps"] = math.ceil(plan["settings"]["steps"] / TRIAL_SHARE)
            inputs = {name: made.get(name, self.workspace.root / path) for name, path in node.inputs.items()}
            made[node.name] = self.workspace.state / "trials" / self.family.name / stage_key(node.name, plan, inputs)
            if made[node.name].exists():
                for _, score in json.loads((made[node.name] / CURVES).read_bytes()).get(VALIDATION, []):
                    watch(place, score)
            else:
                aside = made[node.name].with_suffix(".unfinished")
                report = partial(watch, place)
                train(self.workspace, self.family, node.name, plan, inputs, aside, f"{label}: {node.name}", report)
                aside.rename(made[node.name])
        return made[stages[-1].name]

    def _run_trial(self, study: optuna.Study, number: int, wanted: int) -> FrozenTrial:
        # Seeded by the count of finished trials: a resumed study neither repeats one, nor skips the one that was cut.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=self.params.general.seed + number
        )
        if number == 0 and not study.get_trials(states=[TrialState.WAITING]):
            published = {knob.name: self.params.values(self.family, knob.stage)[knob.key] for knob in self.knobs}
            study.enqueue_trial(published)
        trial = study.ask({knob.name: _distribution(knob) for knob in self.knobs})
        label = f"{self.family.name} {self.recipe}: trial {number + 1} of {wanted}"

        def watch(step: int, score: float) -> None:
            trial.report(score, step)
            if trial.should_prune():
                raise optuna.TrialPruned

        shown = ", ".join(f"{name} {value:.3g}" for name, value in trial.params.items())
        try:
            model = self._train(trial.params, label, watch)
        except (optuna.TrialPruned, Diverged) as stop:
            say(f"{label} ({shown}) " + ("diverged" if isinstance(stop, Diverged) else "was pruned"))
            return study.tell(trial, state=TrialState.PRUNED)
        val = in_split(current_samples(self.workspace, self.family.name), "val")
        rows = score_split(self.workspace, self.family, model, val)
        metrics = metrics_of(self.family, rows)
        spread = resampled(lambda drawn: self.family.metric(self.family.primary, drawn), rows, resamples=200)
        facts = {"published": number == 0, "rank": rank(self.family, metrics), "error": float(spread.std())}
        for key, value in (facts | {"metrics": metrics}).items():
            trial.set_user_attr(key, value)
        say(f"{label} ({shown}): validation {self.family.primary} {rank(self.family, metrics)[0]:.4f}")
        return study.tell(trial, rank(self.family, metrics)[0])

    def _log(self, study: optuna.Study) -> None:
        """Each finished trial becomes a child of the study's MLflow run, once."""
        from tasks.registry.runs import new_run

        if "mlflow_run" not in study.user_attrs:
            with new_run(self.workspace, self.family, f"{self.recipe} tuning", {"study": study.study_name}) as run:
                study.set_user_attr("mlflow_run", run.id)
        tags = {"mlflow.parentRunId": study.user_attrs["mlflow_run"]}
        for number, trial in list(enumerate(study.get_trials(states=FINISHED), 1))[study.user_attrs.get("logged", 0) :]:
            with new_run(self.workspace, self.family, f"trial {number}", tags | {"state": trial.state.name}) as run:
                run.parameters(trial.params)
                run.metrics("val", trial.user_attrs.get("metrics", {}))
            study.set_user_attr("logged", number)

    def tune(self, wanted: int) -> None:
        """Run trials until the study has so many, and let its winner stand."""
        pruner = optuna.pruners.MedianPruner(n_startup_trials=2)
        study = optuna.create_study(
            storage=_storage(self.workspace),
            study_name=self.study_name,
            direction="maximize",
            pruner=pruner,
            load_if_exists=True,
        )
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        for number in count(len(study.get_trials(states=FINISHED))):
            if study.user_attrs.get("logged", 0) < number:
                self._log(study)
            if number >= wanted:
                break
            self._run_trial(study, number, wanted)
        shutil.rmtree(self.workspace.state / "trials" / self.family.name, ignore_errors=True)
        finished = study.get_trials(states=FINISHED)
        if best := choose(finished):
            result = {"study": study.study_name, "trial": finished.index(best) + 1, "values": best.params}
            set_winner(self.workspace, self.family, self.recipe, self.params.general.preset, result)


def tune(workspace: Workspace, family: Family, recipe: str) -> None:
    params = params_of(workspace, family)
    asked, tuner = params.general.trials, Tuner(workspace, family, recipe, params)
    wanted = family.recipes[recipe].trials.get(params.general.preset, 0) if asked is None else asked
    try:
        if wanted and tuner.knobs:
            tuner.tune(wanted)
    except (optuna.exceptions.StorageInternalError, sa.exc.OperationalError) as error:
        cause = getattr(error.__cause__ or error, "orig", error.__cause__)
        raise ServiceError(f"Optuna's database in {workspace.state} cannot be used: {cause}") from error


def tuning_record(workspace: Workspace, family: Family, recipe: str, preset: str) -> TuningRecord | None:
    """The study whose winner stands."""
    if not (standing := winner(workspace, family, recipe, preset)):
        return None
    storage = _storage(workspace)
    known = standing["study"] in optuna.get_all_study_names(storage)
    trials = (
        optuna.load_study(study_name=standing["study"], storage=storage).get_trials(states=FINISHED) if known else []
    )
    records = [
        TrialRecord(
            number=number,
            values=trial.params,
            state=trial.state.name.lower(),
            score=trial.value if trial.state == TrialState.COMPLETE else None,
        )
        for number, trial in enumerate(trials, 1)
    ]
    return TuningRecord(study=standing["study"], winner=standing["trial"], trials=tuple(records))
