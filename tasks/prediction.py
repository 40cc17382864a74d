"""Runs a registered model on new photos, or scores it on a labelled delivery."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from tasks.documents import DocumentError
from tasks.errors import DataError, UsageError
from tasks.family import Family
from tasks.intake.data_set import learnt_from
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels
from tasks.intake.photos import Photo, PhotoError, decode
from tasks.intake.report import FileReport
from tasks.intake.samples import Box
from tasks.intake.validation import validate
from tasks.progress import each
from tasks.promotion import gates
from tasks.promotion.history import History
from tasks.promotion.records import Metrics, Slice
from tasks.scoring import answered, load_predictor, metrics_of, score_samples
from tasks.settings.params import load_params
from tasks.store import aside, digest
from tasks.workspace import Workspace

PREDICTIONS = "predictions.jsonl"
SKIPPED = "skipped.jsonl"
Shown = tuple[tuple[str, str, Photo, tuple[Box, ...]], list[np.ndarray]]


class Skipped(BaseModel):
    path: str
    reason: str


class Predicted(BaseModel):
    family: str
    version: int
    approved: bool
    self_approved: bool
    photos: int
    findings: int
    skipped: list[Skipped]
    predictions: Path


def predict(workspace: Workspace, family: Family, path: Path, out: Path, number: int | None = None) -> Predicted:
    """A photo that cannot be read stops nothing. It has no line in the predictions, and one in `skipped.jsonl`."""
    version = History.of(workspace)[family.name].version(number)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    if path.resolve().is_relative_to(out.resolve() / "cleaned"):
        raise UsageError(f"The results would overwrite the photos in {path}. Choose another --out.")
    delivery = Delivery(path, skip=out.resolve() / "cleaned")
    labels = BoxLabels(delivery) if family.reads_crops else None
    model = load_predictor(family, workspace.store.model(version.model.model_sha256))
    signed = {"family": family.name, "version": version.model.version, "model_sha256": version.model.model_sha256}
    signed |= {"approved": version.approved} | ({"self_approved": True} if version.self_approved else {})
    skipped: list[Skipped] = []

    def read(name: str) -> Shown | Skipped:
        try:
            photo = decode(content := delivery.content(name))
            boxes = labels.boxes(name, photo)[0] if labels else ()
        except (PhotoError, DocumentError) as error:
            return Skipped(path=name, reason=str(error))
        return (name, digest(content), photo, boxes), family.pictures(photo, boxes)

    def readable() -> Iterator[Shown]:
        for item in each(f"{family.name}: predicting", read, delivery.photos):
            if isinstance(item, Skipped):
                skipped.append(item)
            else:
                yield item

    unfinished, findings = aside(out / PREDICTIONS), 0
    try:
        with unfinished.open("w", encoding="utf-8") as lines:
            for (name, sha256, photo, boxes), _, answers in answered(model, readable()):
                record = family.record(photo, boxes, answers, name, out)
                findings += family.is_finding(record)
                lines.write(json.dumps({"path": name, "sha256": sha256, **signed, **record}, ensure_ascii=False) + "\n")
        if len(skipped) == len(delivery.photos):
            raise DataError(f"No photo in {path} can be used. {skipped[0].path}: {skipped[0].reason}.")
        unfinished.replace(out / PREDICTIONS)
    finally:
        unfinished.unlink(missing_ok=True)
    (out / SKIPPED).unlink(missing_ok=True)
    if skipped:
        (out / SKIPPED).write_text("".join(item.model_dump_json() + "\n" for item in skipped), encoding="utf-8")
    return Predicted(
        family=family.name,
        version=version.model.version,
        approved=version.approved,
        self_approved=version.self_approved,
        photos=len(delivery.photos) - len(skipped),
        findings=findings,
        skipped=skipped,
        predictions=out / PREDICTIONS,
    )


class Evaluated(BaseModel):
    family: str
    version: int
    samples: int
    metrics: Metrics
    slices: list[Slice]
    quarantined: list[FileReport]
    learnt_from: int
    """How many of the photos, or near copies of them, trained or tuned the model."""


def evaluate(workspace: Workspace, family: Family, path: Path, number: int | None = None) -> Evaluated:
    history = History.of(workspace)[family.name]
    model = history.version(number).model
    checked = validate(family, path, load_params(workspace.root).intake)
    if checked.report.refusal:
        raise DataError(f"{path} was refused: {checked.report.refusal}. `linewarden validate` says more.")
    samples = list({sample.sha256: replace(sample, group=sample.asset) for sample in checked.samples}.values())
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
