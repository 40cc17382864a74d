"""MLflow runs: one for each trained recipe, and one for each study with its trials as children."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from models.folders import CURVES
from tasks.core.workspace import Workspace
from tasks.ledger.history import ModelHistory
from tasks.ledger.records import DataChange, Metrics
from tasks.registry.client import all_pages, connect, experiment_id
from tasks.registry.copying import PARENT, required_run
from tasks.settings.models import Model

PICTURES = "pictures"
"""The artifact folder for everything that shows a photo."""
ERASED_TAG = "linewarden_erased"
WORKSPACE_TAG = "linewarden_workspace"


class RunLog:
    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self._client = client
        self.id = run_id

    def parameters(self, values: Mapping[str, Any]) -> None:
        self._client.log_batch(self.id, params=[Param(key, str(value)) for key, value in values.items()])

    def metrics(self, prefix: str, values: Metrics) -> None:
        now = int(time.time() * 1000)
        # Class names are the user's text, and MLflow allows only some characters in a key.
        keys = {name: "".join(c if c.isalnum() or c in "_-" else "_" for c in name)[:200] for name in values}
        points = [
            Metric(f"{prefix}_{keys[name]}", value, now, 0) for name, value in values.items() if value is not None
        ]
        self._client.log_batch(self.id, metrics=points)

    def stage(self, name: str, folder: Path) -> None:
        """Its loss curves, and the sheets that it drew."""
        now = int(time.time() * 1000)
        curves = json.loads((folder / CURVES).read_bytes()) if (folder / CURVES).exists() else {}
        points = [Metric(f"{name}/{loss}", value, now, step) for loss, curve in curves.items() for step, value in curve]
        self._client.log_batch(self.id, metrics=points)
        for sheet in folder.glob("*.png"):
            self._client.log_artifact(self.id, str(sheet), f"{PICTURES}/{name}")

    def data(self, model_name: str, data: DataChange) -> None:
        source = json.dumps({"uri": f"data/{model_name}"})
        dataset = Dataset(model_name, data.data_version[:32], "local", source, profile=json.dumps(data.counts))
        self._client.log_inputs(self.id, [DatasetInput(dataset)])

    def files(self, folder: Path) -> None:
        self._client.log_artifacts(self.id, str(folder))


def _name(workspace: Workspace) -> str:
    """The same in all of a team's clones."""
    return "team" if workspace.backend.services.mlflow else workspace.root.name


@contextmanager
def new_run(
    workspace: Workspace, model: Model, name: str, tags: Mapping[str, str], parent: str | None = None
) -> Iterator[RunLog]:
    """Yield the log of a new run. The run is marked as failed if the block raises."""
    with connect(workspace) as client:
        tags = {"mlflow.user": workspace.actor, WORKSPACE_TAG: _name(workspace), **tags}
        tags |= {PARENT: required_run(client, workspace, model.name, parent).info.run_id} if parent else {}
        run = client.create_run(experiment_id(client, workspace, model.name), tags=tags, run_name=name)
        status = "FAILED"
        try:
            yield RunLog(client, run.info.run_id)
            status = "FINISHED"
        finally:
            client.set_terminated(run.info.run_id, status)


@contextmanager
def earlier_run(workspace: Workspace, model: Model, run_id: str) -> Iterator[RunLog]:
    """Yield the log of a run that the ledger names. If MLflow lacks it, raise ServiceError."""
    with connect(workspace) as client:
        yield RunLog(client, required_run(client, workspace, model.name, run_id).info.run_id)


def close_abandoned(workspace: Workspace, model: Model) -> None:
    """Mark our runs that are still open as killed. The caller holds the workspace's lock, so none is alive."""
    with connect(workspace) as client:
        experiment = experiment_id(client, workspace, model.name)
        for run in all_pages(client.search_runs, [experiment], "attributes.status = 'RUNNING'"):
            if run.data.tags.get(WORKSPACE_TAG) == _name(workspace):
                client.set_terminated(run.info.run_id, "KILLED")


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
