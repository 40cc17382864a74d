"""Runs a registered model on new photos."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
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
from tasks.intake.labels.boxes import placed_boxes
from tasks.intake.photos import Photo, PhotoError
from tasks.intake.samples import Box
from tasks.prediction.live import live_files, live_model
from tasks.prediction.out_folder import CLEANED, PROGRESS, remove_cleaned, staged
from tasks.prediction.shards import LANES, Shot, handfuls, through_shards
from tasks.prediction.unread import ReadLabels, read_failure
from tasks.progress import ahead
from tasks.promotion.history import History
from tasks.scoring import answered
from tasks.store import digest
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
    unread: dict[str, str]
    """The system's reason for each file or folder that it failed to read. If there are any, the run is incomplete."""
    notes: list[str]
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


def _remove_replaced(out: Path) -> None:
    """Remove the cleaned photos that the earlier predictions name, so that two runs never mix."""
    if not (out / PREDICTIONS).exists():
        return
    with (out / PREDICTIONS).open("rb") as lines:
        for line in lines:
            # A line that someone edited no longer proves that a file is ours.
            with suppress(ValueError, KeyError, TypeError):
                earlier = json.loads(line)
                if earlier["output"] == f"{CLEANED}/{earlier['path']}":
                    remove_cleaned(out, earlier["path"])


def _not_read(delivery: Delivery, labels: ReadLabels | None) -> list[Skipped]:
    reasons = {name: read_failure(name, delivery) for name in delivery.photos if name in delivery.unread}
    reasons |= labels.missing if labels else {}
    return [Skipped(path=name, reason=reason) for name, reason in reasons.items()]


def predict(
    workspace: Workspace, family: Family, path: Path, out: Path, number: int | None = None, runner: Runner = HERE
) -> Predicted:
    """Run a version on the photos in `path`, and replace the predictions in `out` once all are done.

    A photo that is damaged or cannot be read stops nothing. It has no line in the predictions, and one in
    `skipped.jsonl`. If no photo can be used, or the run fails, `out` keeps what it held.
    """
    workspace.require_not_moved()
    version = History.of(workspace)[family.name].version(number)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    if path.resolve().is_relative_to(out.resolve() / CLEANED):
        raise UsageError(f"The results would overwrite the photos in {path}. Choose another --out.")
    if family.changes_photos and (out / PROGRESS).exists():
        raise UsageError(f"{out} holds an inspection, whose cleaned photos would be replaced. Choose another --out.")
    delivery = Delivery(path, skip=out.resolve() / CLEANED, partial=True)
    labels = ReadLabels(delivery) if family.reads_crops else None
    names = [name for name in delivery.photos if not labels or name not in labels.missing]
    inputs = live_files(workspace.store, version)
    job = uuid.uuid4().hex
    signed = {"family": family.name, "version": version.model.version, "model_sha256": version.model.model_sha256}
    signed |= {"approved": version.approved} | ({"self_approved": True} if version.self_approved else {})
    findings = 0
    skipped: list[Skipped] = []
    with staged(out, last=PREDICTIONS) as unfinished:

        def errand(shots: list[Shot]) -> Errand[list[Values | Skipped]]:
            return Errand(partial(predict_shard, family.name, job, shots), inputs, unfinished, (family.name,))

        with (unfinished / PREDICTIONS).open("w", encoding="utf-8") as lines:
            for found in through_shards(f"{family.name}: predicting", runner, errand, delivery, names, labels):
                if isinstance(found, Skipped):
                    skipped.append(found)
                    continue
                findings += family.is_finding(found)
                line = {"path": found["path"], "sha256": found["sha256"], **signed, **found}
                lines.write(json.dumps(line, ensure_ascii=False) + "\n")
        skipped = sorted(skipped + _not_read(delivery, labels), key=lambda item: item.path)
        if len(skipped) == len(delivery.photos):
            delivery.require_read()
            raise DataError(f"No photo in {path} can be used. {skipped[0].path}: {skipped[0].reason}.")
        if skipped:
            (unfinished / SKIPPED).write_text("".join(item.model_dump_json() + "\n" for item in skipped), "utf-8")
        (out / SKIPPED).unlink(missing_ok=True)
        if family.changes_photos:
            _remove_replaced(out)
    return Predicted(
        family=family.name,
        version=version.model.version,
        approved=version.approved,
        self_approved=version.self_approved,
        photos=len(delivery.photos) - len(skipped),
        findings=findings,
        skipped=skipped,
        unread=dict(sorted(delivery.unread.items())),
        notes=delivery.notes,
        predictions=out / PREDICTIONS,
    )
