"""Repeats a version's scores, or its training, from its own data and settings in a scratch folder."""

import math
import tempfile
from pathlib import Path

from pydantic import BaseModel

from models.folders import WEIGHTS, file_digest
from tasks.core.errors import UsageError
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.datasets.restoring import restore_photos
from tasks.datasets.versions import samples_of, training_samples
from tasks.domain.scores import DECLINED
from tasks.evaluation.scoring import metrics_of, score_samples
from tasks.family import Family
from tasks.formats.manifest import MANIFEST, in_split
from tasks.inference.loading import Runnable, runnable
from tasks.ledger.history import History, ModelHistory
from tasks.ledger.records import Metrics, Registration
from tasks.promotion.isolated_run import TOLERANCE
from tasks.settings import code
from tasks.settings.models import Model
from tasks.settings.plan import stage_code
from tasks.training import stages
from tasks.versioning.backend import local_workspace


class Reproduction(BaseModel):
    """How a version's recorded scores and weights compare with those that it gives now."""

    recorded: Metrics
    repeated: Metrics
    same_scores: bool
    same_weights: bool | None
    """Nothing unless it was trained again."""
    differences: list[str]
    """In code, libraries and machine, between then and now."""


def _differences(family: Family, registered: Registration) -> list[str]:
    then = {f"{stage.name} code": stage.code for stage in registered.stages} | registered.libraries | registered.machine
    now = {f"{s.name} code": stage_code(family, s.name) for s in registered.stages} | code.libraries() | code.machine()
    return [f"{name} was {value}, and is {now.get(name)}" for name, value in then.items() if now.get(name) != value]


def _retrained(workspace: Workspace, scratch: Workspace, model: Model, history: ModelHistory, number: int) -> str:
    registered = history.version(number).record
    folder = scratch.data(model.name)
    data = history.data_at(registered.data_entry)
    restore_photos(workspace, model.name, data, training_samples(workspace, data), folder)
    write_whole(folder / MANIFEST, workspace.store.get(data.manifest))
    for stage in registered.stages:
        stages.run_planned(scratch, model, stage.name, {"settings": stage.settings, "seed": registered.seed})
    return file_digest(scratch.root / next(iter(registered.stages[-1].outputs)) / WEIGHTS)


def _close(a: float | None, b: float | None) -> bool:
    return a == b if a is None or b is None else math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def reproduce(workspace: Workspace, model: Model, number: int, *, retrain: bool = False) -> Reproduction:
    """Score a version again on its own test photos, and with `retrain` train it again too.

    A version that was never gated raises UsageError, and one whose photos were erased Refused.
    """
    history = History.of(workspace)[model.name]
    version = history.version(number)
    report = version.deciding_report
    if not report:
        raise UsageError(f"{model.name} {number} was never gated, so it has no scores to repeat.")
    data = history.data_at(report.data_entry)
    test = in_split(samples_of(workspace, data), "test")
    with tempfile.TemporaryDirectory() as folder:
        scratch = local_workspace(Path(folder), workspace.actor)
        restore_photos(workspace, model.name, data, test, scratch.data(model.name))
        gated = runnable(workspace.store, version, report.graph)
        # A report without this metric was scored on PyTorch, with no photo declined.
        gated = gated if DECLINED in report.metrics else Runnable(gated.weights)
        repeated = metrics_of(model.family, score_samples(model, gated, test, scratch.data(model.name)))
        retrained = _retrained(workspace, scratch, model, history, number) if retrain else None
    return Reproduction(
        recorded=report.metrics,
        repeated=repeated,
        same_scores=all(_close(value, repeated.get(name)) for name, value in report.metrics.items()),
        same_weights=retrained == version.record.weights_sha256 if retrained else None,
        differences=_differences(model.family, version.record),
    )
