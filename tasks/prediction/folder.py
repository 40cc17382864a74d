"""Runs a registered model on new photos."""

import json
import uuid
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from tasks.documents import DocumentError
from tasks.errands import HERE, Errand, Runner
from tasks.errors import DataError, UsageError
from tasks.families import family_named
from tasks.family import Family, Values
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels, placed_boxes
from tasks.intake.photos import Photo, PhotoError
from tasks.intake.samples import Box
from tasks.prediction.live import live_files, live_model
from tasks.prediction.shards import LANES, Shot, handfuls, through_shards
from tasks.progress import ahead
from tasks.promotion.history import History
from tasks.scoring import answered
from tasks.store import aside, digest
from tasks.workspace import Workspace

PREDICTIONS = "predictions.jsonl"
SKIPPED = "skipped.jsonl"


class Skipped(BaseModel):
    path: str
    reason: str


Shown = tuple[tuple[str, str, Photo, tuple[Box, ...]] | Skipped, list[np.ndarray]]


class Predicted(BaseModel):
    family: str
    version: int
    approved: bool
    self_approved: bool
    photos: int
    findings: int
    skipped: list[Skipped]
    predictions: Path


def predict_shard(
    family_name: str, job: str, shots: list[Shot], inputs: Mapping[str, Path], out: Path
) -> list[Values | Skipped]:
    family = family_named(family_name)
    parts = list(handfuls(shots))
    model = live_model(family, inputs, job, min(LANES, len(parts)))

    def read(shot: Shot) -> Shown:
        try:
            content, photo = shot.read()
            boxes = placed_boxes(shot.claims, photo)[0]
        except (PhotoError, DocumentError) as error:
            return Skipped(path=shot.name, reason=str(error)), []
        return (shot.name, digest(content), photo, boxes), family.pictures(photo, boxes)

    def predict_handful(handful: list[Shot]) -> list[Values | Skipped]:
        results: list[Values | Skipped] = []
        for subject, _, answers in answered(model, map(read, handful)):
            if isinstance(subject, Skipped):
                results.append(subject)
            else:
                name, sha256, photo, boxes = subject
                results.append({"path": name, "sha256": sha256, **family.record(photo, boxes, answers, name, out)})
        return results

    return [result for results in ahead(predict_handful, parts, threads=LANES) for result in results]


def predict(
    workspace: Workspace, family: Family, path: Path, out: Path, number: int | None = None, runner: Runner = HERE
) -> Predicted:
    """A photo that cannot be read stops nothing. It has no line in the predictions, and one in `skipped.jsonl`."""
    version = History.of(workspace)[family.name].version(number)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    if path.resolve().is_relative_to(out.resolve() / "cleaned"):
        raise UsageError(f"The results would overwrite the photos in {path}. Choose another --out.")
    delivery = Delivery(path, skip=out.resolve() / "cleaned")
    labels = BoxLabels(delivery) if family.reads_crops else None
    inputs = live_files(workspace.store, version)
    job = uuid.uuid4().hex
    signed = {"family": family.name, "version": version.model.version, "model_sha256": version.model.model_sha256}
    signed |= {"approved": version.approved} | ({"self_approved": True} if version.self_approved else {})

    def errand(shots: list[Shot]) -> Errand[list[Values | Skipped]]:
        return Errand(partial(predict_shard, family.name, job, shots), inputs, out, (family.name,))

    unfinished, findings, skipped = aside(out / PREDICTIONS), 0, list[Skipped]()
    try:
        with unfinished.open("w", encoding="utf-8") as lines:
            for found in through_shards(
                f"{family.name}: predicting", runner, errand, delivery, delivery.photos, labels
            ):
                if isinstance(found, Skipped):
                    skipped.append(found)
                    continue
                findings += family.is_finding(found)
                line = {"path": found["path"], "sha256": found["sha256"], **signed, **found}
                lines.write(json.dumps(line, ensure_ascii=False) + "\n")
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
