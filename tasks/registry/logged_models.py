"""MLflow's logged models. The run of a registered version has one as its output."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Metric, Run
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository


def logged_model_id(run: Run) -> str | None:
    """Return the id of a run's logged model, if it has one."""
    outputs = run.outputs.model_outputs if run.outputs else []
    return outputs[-1].model_id if outputs else None


def log_model(client: MlflowClient, run_id: str, name: str, folder: Path, tags: Mapping[str, str]) -> str:
    """Log the MLflow model in `folder` as a run's output, with the run's parameters, and return its id."""
    run = client.get_run(run_id)
    model_id = client.create_logged_model(run.info.experiment_id, name, run_id, dict(tags), run.data.params).model_id
    client.log_model_artifacts(model_id, str(folder))
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    return model_id


def model_source(client: MlflowClient, run: Run) -> str:
    """Return where the files of a run's model lie. A run with no logged model has them among its artifacts."""
    model_id = logged_model_id(run)
    return client.get_logged_model(model_id).artifact_location if model_id else f"{run.info.artifact_uri}/model"


def copy_logged_model(source: MlflowClient, target: MlflowClient, run: Run, copy: str) -> None:
    """Give the copy of a run the logged model of the original, with its metrics."""
    model_id = logged_model_id(run)
    if not model_id:
        return
    model = source.get_logged_model(model_id)
    with tempfile.TemporaryDirectory() as scratch:
        folder = get_artifact_repository(model.artifact_location, source.tracking_uri).download_artifacts("", scratch)
        tags = {key: value for key, value in model.tags.items() if not key.startswith("mlflow.")}
        new_id = log_model(target, copy, model.name, Path(folder), tags)
    metrics = [
        Metric(one.key, one.value, one.timestamp, one.step, new_id, one.dataset_name, one.dataset_digest)
        for one in model.metrics or ()
    ]
    target.log_batch(copy, metrics)
