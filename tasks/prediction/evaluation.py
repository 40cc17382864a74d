"""Scores a registered model on a labelled delivery."""

from pathlib import Path

from pydantic import BaseModel

from tasks.errors import DataError
from tasks.family import Family
from tasks.intake.data_set import learnt_from
from tasks.intake.groups import assign_groups
from tasks.intake.report import FileReport
from tasks.intake.validation import validate
from tasks.promotion import gates
from tasks.promotion.history import History
from tasks.promotion.records import Metrics, Slice
from tasks.scoring import metrics_of, score_samples
from tasks.settings.params import load_params
from tasks.workspace import Workspace


class Evaluated(BaseModel):
    family: str
    version: int
    samples: int
    metrics: Metrics
    slices: list[Slice]
    quarantined: list[FileReport]
    learnt_from: int
    """How many of the photos share a picture, tower id, place or time with one that trained or tuned the model."""


def evaluate(workspace: Workspace, family: Family, path: Path, number: int | None = None) -> Evaluated:
    """Scores a version, by default the champion, on the photos at `path`. A refused delivery raises `DataError`."""
    history = History.of(workspace)[family.name]
    model = history.version(number).model
    checked = validate(family, path, load_params(workspace.root).intake)
    if checked.report.refusal:
        raise DataError(f"{path} was refused: {checked.report.refusal}. `linewarden validate` says more.")
    grouped, _ = assign_groups([], checked.samples)
    samples = list({sample.sha256: sample for sample in grouped}.values())
    rows = score_samples(family, workspace.store.model(model.model_sha256), samples, checked.delivery.root)
    return Evaluated(
        family=family.name,
        version=model.version,
        samples=len(rows),
        metrics=metrics_of(family, rows),
        slices=gates.slices(family, rows, []),
        quarantined=checked.report.quarantined,
        learnt_from=len(gates.leaked(samples, learnt_from(workspace, history.data_at(model.data_entry)))),
    )
