"""Repeats a version's scores, or its training, from its own data and settings in a scratch folder."""

import math
import tempfile
from pathlib import Path

from pydantic import BaseModel

from models.folders import WEIGHTS, file_digest
from tasks import code
from tasks.audit.restoring import restore_photos
from tasks.errors import UsageError
from tasks.family import Family
from tasks.intake.data_set import learnt_from, samples_of
from tasks.intake.manifest import MANIFEST, in_split
from tasks.promotion.fresh import TOLERANCE
from tasks.promotion.history import FamilyHistory, History
from tasks.promotion.records import Metrics, Registration
from tasks.scoring import metrics_of, score_samples
from tasks.stages import running
from tasks.stages.plan import stage_code
from tasks.store import write_whole
from tasks.workspace import Workspace


class Reproduction(BaseModel):
    recorded: Metrics
    repeated: Metrics
    same_scores: bool
    same_weights: bool | None
    """Nothing unless it was trained again."""
    differences: list[str]
    """In code, libraries and machine, between then and now."""


def _differences(family: Family, model: Registration) -> list[str]:
    then = {f"{stage.name} code": stage.code for stage in model.stages} | model.libraries | model.machine
    now = {f"{s.name} code": stage_code(family, s.name) for s in model.stages} | code.libraries() | code.machine()
    return [f"{name} was {value}, and is {now.get(name)}" for name, value in then.items() if now.get(name) != value]


def _retrained(workspace: Workspace, scratch: Workspace, family: Family, history: FamilyHistory, number: int) -> str:
    model, folder = history.version(number).model, scratch.data(family.name)
    data = history.data_at(model.data_entry)
    restore_photos(workspace, family.name, data, learnt_from(workspace, data), folder)
    write_whole(folder / MANIFEST, workspace.store.get(data.manifest))
    for stage in model.stages:
        running.run_planned(scratch, family, stage.name, {"settings": stage.settings, "seed": model.seed})
    return file_digest(scratch.root / next(iter(model.stages[-1].outputs)) / WEIGHTS)


def _close(a: float | None, b: float | None) -> bool:
    return a == b if a is None or b is None else math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def reproduce(workspace: Workspace, family: Family, number: int, *, retrain: bool = False) -> Reproduction:
    history = History.of(workspace)[family.name]
    version = history.version(number)
    if not (report := version.judged_by):
        raise UsageError(f"{family.name} {number} was never gated, so it has no scores to repeat.")
    data = history.data_at(report.data_entry)
    test = in_split(samples_of(workspace, data), "test")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Workspace(Path(folder), workspace.actor)
        restore_photos(workspace, family.name, data, test, scratch.data(family.name))
        model = workspace.store.model(version.model.model_sha256)
        repeated = metrics_of(family, score_samples(family, model, test, scratch.data(family.name)))
        weights = _retrained(workspace, scratch, family, history, number) if retrain else None
    return Reproduction(
        recorded=report.metrics,
        repeated=repeated,
        same_scores=all(_close(value, repeated.get(name)) for name, value in report.metrics.items()),
        same_weights=weights == version.model.weights_sha256 if weights else None,
        differences=_differences(family, version.model),
    )
