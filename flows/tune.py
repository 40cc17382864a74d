"""Studies alone: they leave their winners for the next retrain, and register nothing."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run
from prefect.states import Completed, State

from flows import states, steps
from flows.abandoned import sole_run
from flows.artifacts import key
from flows.runners import job_runner
from flows.training import Training, model_subflow
from tasks.core.jobs import Runner
from tasks.core.workspace import Workspace
from tasks.operations.opening import workspace_at
from tasks.settings.models import Model
from tasks.training.tuning.records import Tuned, commit_study


def tune_model(workspace: Workspace, model: Model, runner: Runner) -> State[Any]:
    training = Training(workspace, model, runner, only_tuning=True)
    training.ready_data()
    result = Tuned()
    for recipe in training.recipes:
        training.tune(recipe)
        study = commit_study(workspace, model, recipe)
        trials = [{"trial": one.number, **one.values, "score": one.score, "state": one.state} for one in study.trials]
        create_table_artifact(trials, key(f"trials-{recipe}", model.name), f"Trial {study.winner} is the winner.")
        result.studies.append(study)
    return Completed(message=result.summary, data=result)


def tune_models(workspace: Workspace, families: list[str], flags: dict[str, Any]) -> State[Any]:
    result = Tuned()
    with sole_run(workspace), job_runner() as runner:
        steps.begin(workspace, families, flags)
        for name in families:
            result.studies += model_subflow(
                "tune-model", name, lambda model: tune_model(workspace, model, runner)
            ).studies
    return Completed(message=result.summary, data=result)


@flow(name="tune", flow_run_name=lambda: f"tune {', '.join(flow_run.parameters['families'])}", persist_result=False)
def tune(root: Path, actor: str, families: list[str], flags: dict[str, Any]) -> State[Any]:
    """Run the studies of these models. `flags` are settings for this run alone."""
    return states.unless_stopped(lambda: tune_models(workspace_at(root, actor), families, flags))
