"""Inspects a flight a shard at a time, keeping each result on disk, so that a stopped run goes on where it was."""

import json
import uuid
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from heapq import nlargest
from pathlib import Path

from pydantic import BaseModel

from models.folders import file_digest
from tasks import figures
from tasks.documents import DocumentError
from tasks.errands import HERE, Errand, Runner
from tasks.errors import UsageError
from tasks.families import family_named
from tasks.families.tower import NAMES
from tasks.inspection import corrections, kept, tables
from tasks.inspection.champions import NO_TOWER_BOX, TOWER_CLASSES, Champions, fault_classes, skipped
from tasks.inspection.identity import require_same_flight
from tasks.inspection.results import FAMILIES, OUTCOMES, Inspected
from tasks.intake.delivery import Delivery, ReadError, utf8_name
from tasks.intake.labels.boxes import placed_boxes
from tasks.intake.photos import Photo, PhotoError, encode
from tasks.intake.samples import Box
from tasks.prediction.live import live_files, live_model
from tasks.prediction.out_folder import CLEANED
from tasks.prediction.shards import LANES, Shot, through_shards
from tasks.prediction.unread import ReadLabels, read_failure
from tasks.progress import ahead
from tasks.promotion.history import History
from tasks.promotion.ledger import Ledger
from tasks.promotion.records import ModelUse, Registration
from tasks.store import digest, value_digest, write_whole
from tasks.workspace import Workspace

TABLE, MAP, REPORT = "findings.csv", "findings.geojson", "report.html"


class Inspection(BaseModel):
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
        return nlargest(count, (photo for photo in self.results() if photo.faults), key=lambda photo: photo.severity)

    def picture(self, photo: Inspected, part: str) -> bytes | None:
        """`marked` has the boxes; `original` exists where the photo was cleaned first."""
        file = kept.kept_file(self.out, photo.stamp, f"{part}.jpg")
        return file.read_bytes() if file.exists() else None


def _tower_boxes(shot: Shot, photo: Photo) -> list[Box] | str:
    try:
        return [box for box in placed_boxes(shot.claims, photo)[0] if box.label in (*TOWER_CLASSES, *NAMES)]
    except DocumentError as error:
        return str(error)


def _draw(result: Inspected, original: Photo, assessed: Photo, out: Path) -> None:
    seen = [thing for found in result.families.values() for thing in found.seen]
    layers = [
        (colour, [Box(f"{s.label} {s.score:.2f}", *s.box) for s in seen if s.fault == fault])
        for colour, fault in ((figures.TRUE, False), (figures.FOUND, True))
    ]
    pictures = {"marked": figures.preview(assessed.image, *layers)}
    pictures |= {"original": figures.preview(original.image)} if result.cleaned else {}
    for part, picture in pictures.items():
        write_whole(kept.kept_file(out, result.stamp, f"{part}.jpg"), figures.jpeg(picture))


def _inspected(champions: Champions, shot: Shot, stamp: str, out: Path) -> Inspected:
    try:
        content, photo = shot.read()
    except PhotoError as error:
        return Inspected(path=shot.name, stamp=stamp, families=dict.fromkeys(FAMILIES, skipped(f"unreadable: {error}")))
    families, assessed = champions.assess(photo, _tower_boxes(shot, photo))
    result = Inspected(
        path=shot.name,
        stamp=stamp,
        sha256=digest(content),
        width=photo.width,
        height=photo.height,
        position=photo.position,
        cleaned=assessed is not photo,
        families=families,
    )
    if result.cleaned:
        write_whole(kept.kept_file(out, stamp, CLEANED), encode(assessed.pixels, photo, shot.name))
    if result.faults:
        _draw(result, photo, assessed, out)
    return result


def inspect_shard(
    models: Mapping[str, Registration],
    faults: list[str],
    job: str,
    shots: list[Shot],
    stamps: list[str],
    inputs: Mapping[str, Path],
    out: Path,
) -> list[Inspected]:
    live = {name: live_model(family_named(name), inputs, job, min(LANES, len(shots))) for name in models}
    champions = Champions(models, live, faults)
    return list(ahead(lambda item: _inspected(champions, *item, out), zip(shots, stamps, strict=True), threads=LANES))


def _stamps(flight: Delivery, boxes: ReadLabels, setup: object) -> dict[str, str]:
    """A photo that the system cannot even find has a stamp that no result has."""
    stamps = {}
    for name in flight.photos:
        stamps[name] = value_digest(name)[:32]
        with suppress(ReadError):
            facts = flight.stat(name)
            claims = repr(boxes.claims(name) or None)
            stamps[name] = value_digest([name, facts.st_size, facts.st_mtime_ns, claims, setup])[:32]
    return stamps


def _pending(
    flight: Delivery, boxes: ReadLabels, stamps: Mapping[str, str], finished: set[str], out: Path
) -> Iterator[Inspected]:
    """A photo whose boxes could not be read keeps what the other models found."""
    for name, stamp in stamps.items():
        if stamp not in finished:
            families = dict.fromkeys(FAMILIES, skipped(read_failure(name, flight)))
            yield Inspected(path=name, stamp=stamp, families=families)
        elif name in boxes.missing:
            result = kept.load(out, stamp)
            if result.families["tower"].version or result.families["tower"].why == NO_TOWER_BOX:
                result.families["tower"] = skipped(boxes.missing[name])
                yield result


def _assess(workspace: Workspace, history: History, flight: Delivery, out: Path, runner: Runner) -> Inspection:
    """Bring the results in `out` up to date with the flight and the champions."""
    models = {name: history[name].version(None).model for name in FAMILIES if history[name].champion}
    faults = fault_classes(workspace, models.get("insulator"))
    files = dict(ChainMap(*(live_files(workspace.store, history[name].version(None)) for name in models)))
    boxes = ReadLabels(flight)
    stamps = _stamps(flight, boxes, [faults, [model.model_sha256 for model in models.values()]])
    job = uuid.uuid4().hex

    def errand(shots: list[Shot]) -> Errand[list[Inspected]]:
        work = partial(inspect_shard, models, faults, job, shots, [stamps[shot.name] for shot in shots])
        return Errand(work, files, out, tuple(models))

    kept.prune(out, set(stamps.values()), flight.unread)
    finished = kept.finished_stamps(out)
    waiting = [name for name in flight.photos if stamps[name] not in finished and name not in flight.unread]
    for result in through_shards("Inspecting", runner, errand, flight, waiting, boxes):
        kept.keep(out, result)
        finished.add(result.stamp)

    done = Inspection(
        flight=utf8_name(flight.root.name),
        out=out,
        photos=len(stamps),
        counts={family: dict.fromkeys(OUTCOMES, 0) for family in FAMILIES},
        not_assessed={family: {} for family in FAMILIES},
        models={family: model.version for family, model in models.items()},
        self_approved=[name for name in models if history[name].version(None).self_approved],
        notes=flight.notes,
        stamps=list(stamps.values()),
        pending={result.stamp: result for result in _pending(flight, boxes, stamps, finished, out)},
    )
    for family, found in (item for photo in done.results() for item in photo.families.items()):
        done.counts[family][found.outcome] += 1
        if found.outcome == "not assessed":
            reason = found.why.partition(":")[0]
            done.not_assessed[family][reason] = done.not_assessed[family].get(reason, 0) + 1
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


def inspect(workspace: Workspace, path: Path, out: Path, *, labels: bool = False, runner: Runner = HERE) -> Inspection:
    """Run the champions over the flight in `path`, write the findings to `out`, and enter that in the ledger.

    Files that the system fails to read stop nothing. They are listed in `unread`, and the next run tries them again.
    If `out` holds another flight, or another run is writing to it, `UsageError` is raised and nothing is written.
    """
    if path.resolve().is_relative_to(out.resolve()) or out.is_file():
        raise UsageError(f"--out {out} should be a folder of its own, and not one that holds the flight.")
    workspace.require_not_moved()
    history = History.of(workspace)
    if not any(history[name].champion for name in FAMILIES):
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
