"""Scores a registered model on a labelled delivery."""

from pathlib import Path

from pydantic import BaseModel

from tasks.core.errors import DataError
from tasks.core.workspace import Workspace
from tasks.datasets.grouping.groups import assign_groups
from tasks.datasets.report import FileReport
from tasks.datasets.validation import validate
from tasks.datasets.versions import training_samples
from tasks.evaluation.leakage import leaked
from tasks.evaluation.scoring import metrics_of, score_samples
from tasks.evaluation.slices import slices
from tasks.inference.loading import runnable
from tasks.ledger.history import History
from tasks.ledger.records import Metrics, Slice
from tasks.settings.models import Model


class Evaluated(BaseModel):
    """A version's scores on a labelled delivery."""

    family: str
    version: int
    samples: int
    metrics: Metrics
    slices: list[Slice]
    quarantined: list[FileReport]
    learnt_from: int
    """How many of the photos share a picture, tower id, place or time with one that trained or tuned the model."""


def evaluate(workspace: Workspace, model: Model, path: Path, number: int | None = None) -> Evaluated:
    """Scores a version, by default the champion, on the photos at `path`. A refused delivery raises `DataError`."""
    history = History.of(workspace)[model.name]
    version = history.version(number)
    registered = version.record
    checked = validate(model, path, workspace.root)
    if checked.report.refusal:
        raise DataError(f"{path} was refused: {checked.report.refusal}. `linewarden validate` says more.")
    grouped, _ = assign_groups([], checked.samples)
    samples = list({sample.sha256: sample for sample in grouped}.values())
    rows = score_samples(model, runnable(workspace.store, version), samples, checked.delivery.root)
    return Evaluated(
        family=model.name,
        version=registered.version,
        samples=len(rows),
        metrics=metrics_of(model.family, rows),
        slices=slices(model.family, rows, []),
        quarantined=checked.report.quarantined,
        learnt_from=len(leaked(samples, training_samples(workspace, history.data_at(registered.data_entry)))),
    )
