"""Inspects a flight a shard at a time, keeping each result on disk, so that a stopped run goes on where it was."""

import json
import uuid
from collections import ChainMap
from collections.abc import Iterator, Mapping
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
from tasks.inspection import tables
from tasks.inspection.champions import TOWER_CLASSES, Champions, fault_classes, skipped
from tasks.inspection.results import FAMILIES, OUTCOMES, Inspected
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels, placed_boxes
from tasks.intake.photos import Photo, PhotoError, encode
from tasks.intake.samples import Box
from tasks.prediction.live import live_files, live_model
from tasks.prediction.shards import LANES, Shot, through_shards
from tasks.progress import ahead
from tasks.promotion.history import History
from tasks.promotion.ledger import Ledger
from tasks.promotion.records import ModelUse, Registration
from tasks.store import digest, value_digest, write_whole
from tasks.workspace import Workspace

PROGRESS = ".progress"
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
    stamps: list[str]

    def results(self) -> Iterator[Inspected]:
        return (Inspected.model_validate_json(_kept(self.out, stamp).read_bytes()) for stamp in self.stamps)

    def worst(self, count: int) -> list[Inspected]:
        return nlargest(count, (photo for photo in self.results() if photo.faults), key=lambda photo: photo.severity)

    def picture(self, photo: Inspected, part: str) -> bytes | None:
        """`marked` has the boxes; `original` exists where the photo was cleaned first."""
        file = _kept(self.out, photo.stamp).with_suffix(f".{part}.jpg")
        return file.read_bytes() if file.exists() else None


def _kept(out: Path, stamp: str) -> Path:
    return out / PROGRESS / f"{stamp}.json"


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
        write_whole(_kept(out, result.stamp).with_suffix(f".{part}.jpg"), figures.jpeg(picture))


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
        write_whole(out / "cleaned" / shot.name, encode(assessed.pixels, photo, shot.name))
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


def inspect(workspace: Workspace, path: Path, out: Path, *, labels: bool = False, runner: Runner = HERE) -> Inspection:
    if path.resolve().is_relative_to(out.resolve()) or out.is_file():
        raise UsageError(f"--out {out} should be a folder of its own, and not one that holds the flight.")
    history = History.of(workspace)
    if not (models := {name: history[name].version(None).model for name in FAMILIES if history[name].champion}):
        raise UsageError("No family has a champion, so nothing could be assessed. Approve a challenger first.")
    faults, flight = fault_classes(workspace, models.get("insulator")), Delivery(path, skip=out.resolve())
    files = dict(ChainMap(*(live_files(workspace.store, history[name].version(None)) for name in models)))
    boxes, job = BoxLabels(flight), uuid.uuid4().hex

    def stamp(name: str) -> str:
        facts, setup = flight.files[name].lstat(), [faults, [model.model_sha256 for model in models.values()]]
        return value_digest([name, facts.st_size, facts.st_mtime_ns, repr(boxes.claims(name) or None), setup])[:32]

    def errand(shots: list[Shot]) -> Errand[list[Inspected]]:
        work = partial(inspect_shard, models, faults, job, shots, [stamps[shot.name] for shot in shots])
        return Errand(work, files, out, tuple(models))

    stamps = {name: stamp(name) for name in flight.photos}
    waiting = [name for name in flight.photos if not _kept(out, stamps[name]).exists()]
    for result in through_shards("Inspecting", runner, errand, flight, waiting, boxes):
        write_whole(_kept(out, result.stamp), result.model_dump_json().encode())

    done = Inspection(
        flight=flight.root.name,
        out=out,
        photos=len(stamps),
        counts={family: dict.fromkeys(OUTCOMES, 0) for family in FAMILIES},
        not_assessed={family: {} for family in FAMILIES},
        models={family: model.version for family, model in models.items()},
        self_approved=[name for name in models if history[name].version(None).self_approved],
        stamps=list(stamps.values()),
    )
    for family, found in (item for photo in done.results() for item in photo.families.items()):
        done.counts[family][found.outcome] += 1
        if found.outcome == "not assessed":
            reason = found.why.partition(":")[0]
            done.not_assessed[family][reason] = done.not_assessed[family].get(reason, 0) + 1
    tables.write_table(done.results, out / TABLE)
    tables.write_map(done.results, out / MAP)
    proposals = tables.write_labels(done.results, flight, out / "labels") if labels else None
    use = ModelUse(
        action="inspect",
        name=done.flight,
        models=done.models,
        results=file_digest(out / TABLE),
        proposals=workspace.store.put(json.dumps(proposals).encode()) if proposals else None,
    )
    ledger = Ledger(workspace)
    ledger.append("", lambda _: use)
    ledger.commit_head(f"Inspect {done.flight}")
    return done
