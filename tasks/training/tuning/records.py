"""A study as lineage and `linewarden tune` report it."""

import optuna
from optuna.trial import TrialState
from pydantic import BaseModel

from tasks.core.workspace import GRAPH, LOCK, PLAN, RUN, TUNED, Workspace
from tasks.ledger.records import TrialRecord, TuningRecord
from tasks.settings.models import Model
from tasks.settings.plan import params_of, winner
from tasks.training.tuning.search import FINISHED, result_in_full
from tasks.training.tuning.storage import studies


class Study(TuningRecord):
    """A study with what it is of."""

    family: str
    recipe: str


class Tuned(BaseModel):
    """The result of `linewarden tune`."""

    studies: list[Study] = []

    @property
    def summary(self) -> str:
        return " ".join(
            f"{one.family} {one.recipe}: trial {one.winner} of {len(one.trials)} wins." for one in self.studies
        )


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
        attributes = study.user_attrs
    records = [
        TrialRecord(
            number=number,
            values=trial.params,
            state=trial.user_attrs.get("stop", trial.state.name.lower()),
            score=trial.value if trial.state == TrialState.COMPLETE else None,
            full_score=result_in_full(attributes, trial).get("metrics", {}).get(model.family.primary),
        )
        for number, trial in enumerate(trials, 1)
    ]
    return TuningRecord(
        study=best["study"],
        winner=best["trial"],
        trials=tuple(records),
        authors=tuple(sorted({trial.user_attrs["actor"] for trial in trials if "actor" in trial.user_attrs})),
        **{key: attributes[key] for key in ("earlier_trials", "importance", "plots") if key in attributes},
    )


def commit_study(workspace: Workspace, model: Model, recipe: str) -> Study:
    """Commit the winner of a recipe's study, and return the study."""
    record = tuning_record(workspace, model, recipe, params_of(workspace, model).general.preset)
    assert record
    workspace.commit([GRAPH, RUN, TUNED, PLAN, LOCK], f"Tune {model.name} {recipe}")
    return Study(**dict(record), family=model.name, recipe=recipe)
