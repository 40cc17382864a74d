"""Runs a registered model on new photos."""

import json
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from tasks.core.documents import DocumentError
from tasks.core.errors import DataError, UsageError
from tasks.core.jobs import LOCAL, Job, Runner
from tasks.core.progress import ahead
from tasks.core.store import digest
from tasks.core.workspace import Workspace
from tasks.domain.photos import Photo, PhotoError
from tasks.domain.samples import Box
from tasks.domain.scores import Values
from tasks.family import Family
from tasks.inference.loading import job_pipeline, version_files
from tasks.inference.out_folder import CLEANED, PROGRESS, remove_cleaned, staged
from tasks.inference.pipeline import Result, Shown, verdict
from tasks.inference.shards import PHOTO_WORKERS, PhotoFile, minibatches, through_shards
from tasks.inference.unread import ReadLabels, read_failure
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import placed_boxes
from tasks.ledger.history import History
from tasks.settings.models import Model

PREDICTIONS = "predictions.jsonl"
SKIPPED = "skipped.jsonl"


class Skipped(BaseModel):
    """A photo that has no prediction, with the reason."""

    path: str
    reason: str


Read = tuple[str, str, Photo, tuple[Box, ...]] | Skipped
"""A photo's name, digest, pixels and boxes, or why it has none."""


class Predicted(BaseModel):
    """What a run of `predict` did."""

    family: str
    version: int
    approved: bool
    self_approved: bool
    photos: int
    findings: int
    not_assessed: dict[str, int]
    """By reason, how many of the photos have a line but no verdict."""
    skipped: list[Skipped]
    unread: dict[str, str]
    """The system's reason for each file or folder that it failed to read. If there are any, the run is incomplete."""
    notes: list[str]
    predictions: Path


def _line(family: Family, photo: Photo, boxes: Sequence[Box], result: Result, name: str, out: Path) -> Values:
    """A finding in a crop that the model knows stands, whatever the photo's other crops show."""
    if any(result.declined) and not all(result.declined):
        known = family.record(photo, result.known(boxes), result.known(result.predictions), name, out)
        if family.is_finding(known):
            return verdict("") | known
    return verdict(result.why) | family.record(photo, boxes, result.predictions, name, out)


def predict_shard(
    model: Model, kinds: tuple[str, ...], run_id: str, files: list[PhotoFile], inputs: Mapping[str, Path], out: Path
) -> list[Values | Skipped]:
    """Return a line, or why there is none, for each photo of a shard. This is a job's work."""
    parts = list(minibatches(files))
    pipeline = job_pipeline(model, inputs, run_id, kinds, workers=min(PHOTO_WORKERS, len(parts)))

    def read(file: PhotoFile) -> Shown[Read]:
        try:
            content, photo = file.read()
            boxes = placed_boxes(file.annotations, photo)[0]
        except (PhotoError, DocumentError) as error:
            return Shown(Skipped(path=file.name, reason=str(error)), [])
        return pipeline.show((file.name, digest(content), photo, boxes), photo, boxes)

    def predict_minibatch(minibatch: list[PhotoFile]) -> list[Values | Skipped]:
        results: list[Values | Skipped] = []
        for shown, result in pipeline.run_in_minibatches(map(read, minibatch)):
            if isinstance(shown.subject, Skipped):
                results.append(shown.subject)
            else:
                name, sha256, photo, boxes = shown.subject
                results.append({"path": name, "sha256": sha256, **_line(model.family, photo, boxes, result, name, out)})
        return results

    return [result for results in ahead(predict_minibatch, parts, threads=PHOTO_WORKERS) for result in results]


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
    workspace: Workspace, model: Model, path: Path, out: Path, number: int | None = None, runner: Runner = LOCAL
) -> Predicted:
    """Run a version on the photos in `path`, and replace the predictions in `out` once all are done.

    A photo that is damaged or cannot be read stops nothing. It has no line in the predictions, and one in
    `skipped.jsonl`. If no photo can be used, or the run fails, `out` keeps what it held.
    """
    workspace.require_not_moved()
    version = History.of(workspace)[model.name].version(number)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Name a folder.")
    if path.resolve().is_relative_to(out.resolve() / CLEANED):
        raise UsageError(f"The results would overwrite the photos in {path}. Choose another --out.")
    if model.family.changes_photos and (out / PROGRESS).exists():
        raise UsageError(f"{out} holds an inspection, whose cleaned photos would be replaced. Choose another --out.")
    delivery = Delivery(path, skip=out.resolve() / CLEANED, partial=True)
    labels = ReadLabels(delivery) if model.family.reads_crops else None
    names = [name for name in delivery.photos if not labels or name not in labels.missing]
    inputs = version_files(workspace.store, version)
    run_id = uuid.uuid4().hex
    signed = {"family": model.name, "version": version.record.version, "model_sha256": version.record.model_sha256}
    signed |= {"approved": version.approved} | ({"self_approved": True} if version.self_approved else {})
    findings = 0
    not_assessed: Counter[str] = Counter()
    skipped: list[Skipped] = []
    with staged(out, last=PREDICTIONS) as unfinished:

        def job(files: list[PhotoFile]) -> Job[list[Values | Skipped]]:
            work = partial(predict_shard, model, version.record.kinds, run_id, files)
            return Job(work, inputs, unfinished, (model.family.name,))

        with (unfinished / PREDICTIONS).open("w", encoding="utf-8") as lines:
            for found in through_shards(f"{model.name}: predicting", runner, job, delivery, names, labels):
                if isinstance(found, Skipped):
                    skipped.append(found)
                    continue
                if found["assessed"]:
                    findings += model.family.is_finding(found)
                else:
                    not_assessed[found["why"].partition(":")[0]] += 1
                line = {"path": found["path"], "sha256": found["sha256"], **signed, **found}
                lines.write(json.dumps(line, ensure_ascii=False) + "\n")
        skipped = sorted(skipped + _not_read(delivery, labels), key=lambda item: item.path)
        if len(skipped) == len(delivery.photos):
            delivery.require_read()
            raise DataError(f"No photo in {path} can be used. {skipped[0].path}: {skipped[0].reason}.")
        if skipped:
            (unfinished / SKIPPED).write_text("".join(item.model_dump_json() + "\n" for item in skipped), "utf-8")
        (out / SKIPPED).unlink(missing_ok=True)
        if model.family.changes_photos:
            _remove_replaced(out)
    return Predicted(
        family=model.name,
        version=version.record.version,
        approved=version.approved,
        self_approved=version.self_approved,
        photos=len(delivery.photos) - len(skipped),
        findings=findings,
        not_assessed=not_assessed,
        skipped=skipped,
        unread=dict(sorted(delivery.unread.items())),
        notes=delivery.notes,
        predictions=out / PREDICTIONS,
    )
