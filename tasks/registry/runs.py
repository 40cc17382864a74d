"""MLflow runs: one for each trained recipe, and one for each study with its trials as children."""

import json
import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunInfo, RunTag, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from tasks.core.errors import ServiceError, masked
from tasks.core.workspace import Workspace
from tasks.ledger.history import ModelHistory
from tasks.ledger.records import Metrics
from tasks.registry.client import all_pages, connect, experiment_id
from tasks.registry.copying import PARENT, required_run
from tasks.registry.logged_models import logged_model_id
from tasks.settings.models import Model

PICTURES = "pictures"
"""The artifact folder for everything that shows a photo."""
ERASED_TAG = "linewarden_erased"
WORKSPACE_TAG = "linewarden_workspace"
HEARTBEAT = "system/cpu_utilization_percentage"


def now() -> int:
    """Return the time as MLflow counts it."""
    return int(time.time() * 1000)


def metric_key(name: str) -> str:
    """Return a name as a part of a metric's key. Class names are the user's text, of which MLflow allows only some."""
    return "".join(c if c.isalnum() or c in "_-" else "_" for c in name)[:200]


class RunLog:
    """Writes to one run."""

    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client = client
        self.id = run_id

    def parameters(self, values: Mapping[str, Any]) -> None:
        self.client.log_batch(self.id, params=[Param(key, str(value)) for key, value in values.items()])

    def tags(self, values: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(*item) for item in values.items()])

    def rename(self, name: str) -> None:
        self.client.update_run(self.id, name=name)

    def describe(self, text: str) -> None:
        """MLflow shows a description as Markdown, so it is indented as code."""
        self.tags({"mlflow.note.content": textwrap.indent(masked(text)[:2000], "    ")})

    def metrics(self, split: str, values: Metrics, data: Dataset | None = None) -> None:
        """Log a split's metrics for the run, and for its logged model if it has one."""
        links = {"model_id": logged_model_id(self.client.get_run(self.id))}
        links |= {"dataset_name": data.name, "dataset_digest": data.digest} if data else {}
        measured = {f"{split}_{metric_key(name)}": value for name, value in values.items() if value is not None}
        self.client.log_batch(self.id, [Metric(key, value, now(), 0, **links) for key, value in measured.items()])

    def data(self, data: Dataset, context: str) -> None:
        self.client.log_inputs(self.id, [DatasetInput(data, [InputTag("mlflow.data.context", context)])])

    def files(self, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder))


def dataset(model_name: str, data_version: str, counts: Mapping[str, int]) -> Dataset:
    """Return a model's data as MLflow names it. Its digest is DVC's version of `data/`, as lineage shows it."""
    source = json.dumps({"uri": f"data/{model_name}"})
    return Dataset(model_name, data_version, "local", source, profile=json.dumps(counts))


def _name(workspace: Workspace) -> str:
    """The same in all of a team's clones."""
    return "team" if workspace.backend.services.mlflow else workspace.root.name


def start_run(
    client: MlflowClient,
    workspace: Workspace,
    model: Model,
    name: str,
    tags: Mapping[str, str],
    parent: str | None = None,
    start: int | None = None,
) -> RunLog:
    """Return the log of a new run, which starts now unless `start` says when. The caller ends it."""
    tags = {"mlflow.user": workspace.actor, WORKSPACE_TAG: _name(workspace), **tags}
    tags |= {PARENT: required_run(client, workspace, model.name, parent).info.run_id} if parent else {}
    return RunLog(
        client, client.create_run(experiment_id(client, workspace, model.name), start, tags, name).info.run_id
    )


@contextmanager
def earlier_run(workspace: Workspace, model: Model, run_id: str) -> Iterator[RunLog]:
    """Yield the log of a run that the ledger names. If MLflow lacks it, raise ServiceError."""
    with connect(workspace) as client:
        yield RunLog(client, required_run(client, workspace, model.name, run_id).info.run_id)


def close_abandoned(workspace: Workspace, model: Model) -> None:
    """Mark our runs that are still open as killed, at their last sign of life.

    The caller holds the workspace's lock, so none is alive. If MLflow fails, the next call does it.
    """
    with suppress(ServiceError), connect(workspace) as client:
        experiment = experiment_id(client, workspace, model.name)
        for run in all_pages(client.search_runs, [experiment], "attributes.status = 'RUNNING'"):
            if run.data.tags.get(WORKSPACE_TAG) == _name(workspace):
                beats = client.get_metric_history(run.info.run_id, HEARTBEAT)
                last = max((beat.timestamp for beat in beats), default=run.info.start_time)
                client.set_terminated(run.info.run_id, "KILLED", last)


def run_info(workspace: Workspace, model: Model, run_id: str) -> RunInfo:
    """Return the ids of a run that the ledger names, as this MLflow has them. If it lacks it, raise ServiceError."""
    with connect(workspace) as client:
        return required_run(client, workspace, model.name, run_id).info


def erase_pictures(client: MlflowClient, workspace: Workspace, history: ModelHistory) -> None:
    """Delete the picture sheets of all runs from before the model's last erasure, unless that was done already."""
    erasures = [entry for entry in history.data if entry.record.action == "erase"]
    if not erasures:
        return
    experiment = experiment_id(client, workspace, history.name)
    if client.get_experiment(experiment).tags.get(ERASED_TAG) == erasures[-1].hash:
        return
    older = f"attributes.start_time <= {datetime.fromisoformat(erasures[-1].time).timestamp() * 1000:.0f}"
    # A run that was deleted on MLflow's pages keeps its files.
    for run in all_pages(client.search_runs, [experiment], older, ViewType.ALL):
        if client.list_artifacts(run.info.run_id, PICTURES):
            get_artifact_repository(run.info.artifact_uri, client.tracking_uri).delete_artifacts(PICTURES)
    client.set_experiment_tag(experiment, ERASED_TAG, erasures[-1].hash)
