"""Inspects a flight a shard at a time, keeping each result on disk, so that a stopped run goes on where it was."""

import json
import uuid
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from heapq import nlargest
from pathlib import Path

from pydantic import BaseModel

from models.folders import file_digest
from tasks.core.documents import DocumentError
from tasks.core.errors import UsageError
from tasks.core.jobs import LOCAL, Job, Runner
from tasks.core.progress import ahead
from tasks.core.store import digest, value_digest, write_whole
from tasks.core.workspace import Workspace
from tasks.domain import drawing
from tasks.domain.photos import Photo, PhotoError, encode
from tasks.domain.samples import Box
from tasks.families import BUILT_IN
from tasks.inference.loading import job_pipeline, version_files
from tasks.inference.out_folder import CLEANED
from tasks.inference.shards import PHOTO_WORKERS, PhotoFile, through_shards
from tasks.inference.unread import ReadLabels, read_failure
from tasks.inspection import corrections, kept, tables
from tasks.inspection.champions import Champion, Champions, running_order, skipped
from tasks.inspection.identity import require_same_flight
from tasks.inspection.results import OUTCOMES, Inspected
from tasks.intake.delivery import Delivery, ReadError, utf8_name
from tasks.intake.labels.boxes import placed_boxes
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History
from tasks.ledger.records import ModelUse
from tasks.settings.models import model_named, model_names
from tasks.settings.params import load_params

TABLE, MAP, REPORT = "findings.csv", "findings.geojson", "report.html"
PIPELINE_REVISION = 2
"""Results that an earlier revision kept are made again, since it called other photos clear."""


class Inspection(BaseModel):
    """What an inspection found. The results of single photos stay on disk."""

    flight: str
    out: Path
    photos: int
    counts: dict[str, dict[str, int]]
    """By family and outcome."""
    not_assessed: dict[str, dict[str, int]]
    """By family and reason."""
    models: dict[str, int]
    self_approved: list[str]
    unread: dict[str, str] = {}
    """The system's reason for each file or folder that it failed to read. If there are any, the run is incomplete."""
    notes: list[str] = []
    stamps: list[str]
    pending: dict[str, Inspected] = {}
    """By stamp, what is reported of the photos that a failed read left open. It is never kept."""

    def results(self) -> Iterator[Inspected]:
        return (self.pending.get(stamp) or kept.load(self.out, stamp) for stamp in self.stamps)

    def worst(self, count: int) -> list[Inspected]:
        return nlargest(
            count, (photo for photo in self.results() if photo.outcome == "finding"), key=lambda photo: photo.severity
        )

    def picture(self, photo: Inspected, part: str) -> bytes | None:
        """`marked` has the boxes; `original` exists where the photo was cleaned first."""
        file = kept.kept_file(self.out, photo.stamp, f"{part}.jpg")
        return file.read_bytes() if file.exists() else None


def _boxes_beside(file: PhotoFile, photo: Photo) -> tuple[Sequence[Box], str]:
    """The boxes, or why their files cannot be used."""
    try:
        return placed_boxes(file.annotations, photo)[0], ""
    except DocumentError as error:
        return (), str(error)


def _unseen(names: Iterable[str], path: str, stamp: str, why: str) -> Inspected:
    return Inspected(path=path, stamp=stamp, families=dict.fromkeys(reversed(list(names)), skipped(why)))


def _draw(result: Inspected, original: Photo, assessed: Photo, out: Path) -> None:
    detections = [detection for found in result.families.values() for detection in found.seen]
    layers = [
        (colour, [Box(f"{s.label} {s.score:.2f}", *s.box) for s in detections if s.fault == fault])
        for colour, fault in ((drawing.TRUE, False), (drawing.FOUND, True))
    ]
    pictures = {"marked": drawing.preview(assessed.image, *layers)}
    pictures |= {"original": drawing.preview(original.image)} if result.cleaned else {}
    for part, picture in pictures.items():
        write_whole(kept.kept_file(out, result.stamp, f"{part}.jpg"), drawing.jpeg(picture))


def _inspected(champions: Champions, file: PhotoFile, stamp: str, out: Path) -> Inspected:
    try:
        content, photo = file.read()
    except PhotoError as error:
        return _unseen(champions.champions, file.name, stamp, f"unreadable: {error}")
    families, assessed = champions.assess(photo, *_boxes_beside(file, photo))
    result = Inspected(
        path=file.name,
        stamp=stamp,
        sha256=digest(content),
        width=photo.width,
        height=photo.height,
        position=photo.position,
        cleaned=assessed is not photo,
        families=families,
    )
    if result.cleaned:
        write_whole(kept.kept_file(out, stamp, CLEANED), encode(assessed.pixels, photo, file.name))
    if result.outcome == "finding":
        _draw(result, photo, assessed, out)
    return result


def inspect_shard(
    models: Mapping[str, Champion | None],
    run_id: str,
    files: list[PhotoFile],
    stamps: list[str],
    inputs: Mapping[str, Path],
    out: Path,
) -> list[Inspected]:
    """Return the results of a shard's photos, and write their pictures under `out`. This is a job's work."""
    workers = min(PHOTO_WORKERS, len(files))
    pipelines = {
        name: job_pipeline(champion.model, inputs, run_id, champion.registration.kinds, workers)
        for name, champion in models.items()
        if champion
    }
    champions = Champions(models, pipelines)
    return list(
        ahead(lambda item: _inspected(champions, *item, out), zip(files, stamps, strict=True), threads=PHOTO_WORKERS)
    )


def _stamps(flight: Delivery, boxes: ReadLabels, setup: object) -> dict[str, str]:
    """A photo that the system cannot even find has a stamp that no result has."""
    stamps = {}
    for name in flight.photos:
        stamps[name] = value_digest(name)[:32]
        with suppress(ReadError):
            facts = flight.stat(name)
            annotations = repr(boxes.annotations(name) or None)
            stamps[name] = value_digest([name, facts.st_size, facts.st_mtime_ns, annotations, setup])[:32]
    return stamps


def _pending(
    names: Sequence[str], flight: Delivery, boxes: ReadLabels, stamps: Mapping[str, str], finished: set[str], out: Path
) -> Iterator[Inspected]:
    """A photo whose boxes could not be read keeps what the models that need none have found."""
    for path, stamp in stamps.items():
        if stamp not in finished:
            yield _unseen(names, path, stamp, read_failure(path, flight))
        elif path in boxes.missing:
            result = kept.load(out, stamp)
            unknown = [name for name, found in result.families.items() if found.reads_boxes]
            result.families |= dict.fromkeys(unknown, skipped(boxes.missing[path]))
            yield result


def _champions(workspace: Workspace, history: History) -> dict[str, Champion | None]:
    """In running order. A plug-in's model is listed once the workspace has data for it."""
    named_faults = load_params(workspace.root).inspect.faults
    champions: dict[str, Champion | None] = {}
    for name in running_order([name for name in model_names() if name in BUILT_IN or history[name].data]):
        champions[name] = None
        if history[name].champion:
            registration = history[name].version(None).record
            model = model_named(name)
            champions[name] = Champion(model, registration, model.family.fault_classes(registration.spec, named_faults))
    return champions


def _assess(workspace: Workspace, history: History, flight: Delivery, out: Path, runner: Runner) -> Inspection:
    """Bring the results in `out` up to date with the flight and the champions."""
    champions = _champions(workspace, history)
    models = {name: champion for name, champion in reversed(champions.items()) if champion}
    inputs = dict(ChainMap(*(version_files(workspace.store, history[name].version(None)) for name in models)))
    boxes = ReadLabels(flight)
    setup = {name: (champion.registration.model_sha256, champion.fault_classes) for name, champion in models.items()}
    stamps = _stamps(flight, boxes, [PIPELINE_REVISION, list(champions), setup])
    run_id = uuid.uuid4().hex

    def job(files: list[PhotoFile]) -> Job[list[Inspected]]:
        work = partial(inspect_shard, champions, run_id, files, [stamps[file.name] for file in files])
        return Job(work, inputs, out, tuple(champion.model.family.name for champion in models.values()))

    kept.prune(out, set(stamps.values()), flight.unread)
    finished = kept.finished_stamps(out)
    waiting = [name for name in flight.photos if stamps[name] not in finished and name not in flight.unread]
    for result in through_shards("Inspecting", runner, job, flight, waiting, boxes):
        kept.keep(out, result)
        finished.add(result.stamp)

    done = Inspection(
        flight=utf8_name(flight.root.name),
        out=out,
        photos=len(stamps),
        counts={model_name: dict.fromkeys(OUTCOMES, 0) for model_name in reversed(champions)},
        not_assessed={model_name: {} for model_name in reversed(champions)},
        models={name: champion.registration.version for name, champion in models.items()},
        self_approved=[name for name in models if history[name].version(None).self_approved],
        notes=flight.notes,
        stamps=list(stamps.values()),
        pending={result.stamp: result for result in _pending(list(champions), flight, boxes, stamps, finished, out)},
    )
    for model_name, found in (item for photo in done.results() for item in photo.families.items()):
        done.counts[model_name][found.outcome] += 1
        if found.outcome == "not assessed":
            reason = found.why.partition(":")[0]
            done.not_assessed[model_name][reason] = done.not_assessed[model_name].get(reason, 0) + 1
    return done


def _record(workspace: Workspace, done: Inspection, *, labels: bool) -> None:
    proposals = corrections.proposals_of(done.results) if labels else None
    use = ModelUse(
        action="inspect",
        name=done.flight,
        models=done.models,
        results=file_digest(done.out / TABLE),
        proposals=workspace.store.put(json.dumps(proposals).encode()) if proposals else None,
    )
    ledger = Ledger(workspace)
    ledger.append("", lambda _: use)
    ledger.commit_head(f"Inspect {done.flight}")


def inspect(workspace: Workspace, path: Path, out: Path, *, labels: bool = False, runner: Runner = LOCAL) -> Inspection:
    """Run the champions over the flight in `path`, write the findings to `out`, and enter that in the ledger.

    Files that the system fails to read stop nothing. They are listed in `unread`, and the next run tries them again.
    If `out` holds another flight, or another run is writing to it, `UsageError` is raised and nothing is written.
    """
    if path.resolve().is_relative_to(out.resolve()) or out.is_file():
        raise UsageError(f"--out {out} should be a folder of its own, and not one that holds the flight.")
    workspace.require_not_moved()
    history = History.of(workspace)
    if not any(history[name].champion for name in model_names()):
        raise UsageError("No family has a champion, so nothing could be assessed. Approve a challenger first.")
    flight = Delivery(path, skip=out.resolve(), partial=True)
    try:
        writing = workspace.lock(f"inspect-{value_digest(str(out.resolve()))[:16]}").acquire(timeout=0)
    except TimeoutError as error:
        raise UsageError(f"Another inspection is writing to {out}. Choose another --out.") from error
    with writing:
        require_same_flight(flight, out, out / TABLE)
        done = _assess(workspace, history, flight, out, runner)
        tables.write_table(done.results, out / TABLE)
        # Before any label is written: one that the ledger does not know would come back as a person's, and judge.
        _record(workspace, done, labels=labels)
        tables.write_map(done.results, out / MAP)
        if labels:
            corrections.write_labels(done.results, flight, out / "labels")
    done.unread = dict(sorted(flight.unread.items()))
    return done
