"""Copies runs from one MLflow to another. A copy gets a new id, so a tag keeps the one that the ledger names."""

import tempfile
from collections.abc import Iterable

from mlflow import MlflowClient
from mlflow.entities import Param, Run
from mlflow.exceptions import MlflowException

from tasks.core.errors import ServiceError
from tasks.core.progress import bar
from tasks.core.workspace import Workspace
from tasks.registry.client import DATABASE, all_pages, connect, experiment_id
from tasks.registry.logged_models import copy_logged_model

FIRST_ID = "linewarden_first_run_id"
PARENT = "mlflow.parentRunId"


def first_id(run: Run) -> str:
    return run.data.tags.get(FIRST_ID, run.info.run_id)


def _find_run(client: MlflowClient, model_name: str, named: str) -> Run | None:
    try:
        return client.get_run(named)
    except MlflowException as error:
        # A server with logins does not tell a missing run from a forbidden one.
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
            raise
    experiment = client.get_experiment_by_name(model_name)
    if not experiment:
        return None
    return next(iter(client.search_runs([experiment.experiment_id], f"tags.{FIRST_ID} = '{named}'")), None)


def required_run(client: MlflowClient, workspace: Workspace, model_name: str, named: str) -> Run:
    """A workspace that has turned from its embedded MLflow to a server brings its runs along."""
    run = _find_run(client, model_name, named)
    if not run and (workspace.state / DATABASE).exists():
        with connect(workspace, own=True) as embedded:
            copy_runs(embedded, client, workspace, [model_name])
        run = _find_run(client, model_name, named)
    if not run:
        raise ServiceError(f"MLflow at {client.tracking_uri} lacks the run {named}, which the ledger names.")
    return run


def _copy(source: MlflowClient, target: MlflowClient, run: Run, experiment: str, copies: dict[str, str]) -> str:
    # A search leaves a run's outputs out.
    run = source.get_run(run.info.run_id)
    info = run.info
    tags = {key: value for key, value in run.data.tags.items() if key != FIRST_ID}
    tags |= {PARENT: copies.get(tags[PARENT], tags[PARENT])} if PARENT in tags else {}
    copy = target.create_run(experiment, info.start_time, tags, info.run_name).info.run_id
    points = [point for key in run.data.metrics for point in source.get_metric_history(info.run_id, key)]
    target.log_batch(copy, points, [Param(*item) for item in run.data.params.items()])
    if run.inputs and run.inputs.dataset_inputs:
        target.log_inputs(copy, run.inputs.dataset_inputs)
    if source.list_artifacts(info.run_id):
        with tempfile.TemporaryDirectory() as scratch:
            target.log_artifacts(copy, source.download_artifacts(info.run_id, "", scratch))
    copy_logged_model(source, target, run, copy)
    target.set_terminated(copy, "KILLED" if info.status == "RUNNING" else info.status, info.end_time)
    # Last, so that a copy that was cut off is made again.
    target.set_tag(copy, FIRST_ID, first_id(run))
    return copy


def copy_runs(source: MlflowClient, target: MlflowClient, workspace: Workspace, model_names: Iterable[str]) -> None:
    """Copy these models' runs that the target lacks. `workspace` is the target's."""
    for found in filter(None, map(source.get_experiment_by_name, model_names)):
        experiment = experiment_id(target, workspace, found.name)
        copies = dict[str, str]()
        held = {first_id(run): run.info.run_id for run in all_pages(target.search_runs, [experiment])}
        runs = all_pages(source.search_runs, [found.experiment_id], order_by=["start_time ASC"])
        with bar(f"{found.name}: copying MLflow's runs") as advance:
            for done, run in enumerate(runs, 1):
                copies[run.info.run_id] = held.get(first_id(run)) or _copy(source, target, run, experiment, copies)
                advance(done, len(runs))
