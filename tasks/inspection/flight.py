"""Inspects a flight a photo at a time, keeping each result on disk, so that a stopped run goes on where it was."""

import json
from collections.abc import Iterator
from heapq import nlargest
from pathlib import Path

from pydantic import BaseModel

from models.folders import file_digest
from tasks import figures
from tasks.documents import DocumentError
from tasks.errors import UsageError
from tasks.families.tower import NAMES
from tasks.inspection import tables
from tasks.inspection.champions import TOWER_CLASSES, Champions, skipped
from tasks.inspection.results import FAMILIES, OUTCOMES, Inspected
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels
from tasks.intake.photos import Photo, PhotoError, decode, encode
from tasks.intake.samples import Box
from tasks.progress import each
from tasks.promotion.ledger import Ledger
from tasks.promotion.records import ModelUse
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


class Inspector:
    def __init__(self, champions: Champions, flight: Delivery, out: Path) -> None:
        self._champions, self._flight, self._out, self._labels = champions, flight, out, BoxLabels(flight)
        self._setup = [champions.faults, [champion.model.model_sha256 for champion in champions.by_family.values()]]

    def stamp(self, name: str) -> str:
        facts = self._flight.files[name].lstat()
        return value_digest([name, facts.st_size, facts.st_mtime_ns, self._labels.said_of(name), self._setup])[:32]

    def read(self, name: str) -> tuple[str, Photo] | PhotoError:
        try:
            return digest(content := self._flight.content(name)), decode(content)
        except PhotoError as error:
            return error

    def _tower_boxes(self, name: str, photo: Photo) -> list[Box] | str:
        try:
            return [box for box in self._labels.boxes(name, photo)[0] if box.label in (*TOWER_CLASSES, *NAMES)]
        except DocumentError as error:
            return str(error)

    def _draw(self, result: Inspected, original: Photo, assessed: Photo) -> None:
        seen = [thing for found in result.families.values() for thing in found.seen]
        layers = [
            (colour, [Box(f"{s.label} {s.score:.2f}", *s.box) for s in seen if s.fault == fault])
            for colour, fault in ((figures.TRUE, False), (figures.FOUND, True))
        ]
        pictures = {"marked": figures.preview(assessed.image, *layers)}
        pictures |= {"original": figures.preview(original.image)} if result.cleaned else {}
        for part, picture in pictures.items():
            write_whole(_kept(self._out, result.stamp).with_suffix(f".{part}.jpg"), figures.jpeg(picture))

    def inspect(self, name: str, stamp: str, read: tuple[str, Photo] | PhotoError) -> None:
        if isinstance(read, PhotoError):
            result = Inspected(path=name, stamp=stamp, families=dict.fromkeys(FAMILIES, skipped(f"unreadable: {read}")))
        else:
            sha256, photo = read
            families, assessed = self._champions.assess(photo, self._tower_boxes(name, photo))
            facts = {"sha256": sha256, "width": photo.width, "height": photo.height, "position": photo.position}
            result = Inspected(path=name, stamp=stamp, cleaned=assessed is not photo, families=families, **facts)  # type: ignore[arg-type]
            if result.cleaned:
                write_whole(self._out / "cleaned" / name, encode(assessed.pixels, photo, name))
            if result.faults:
                self._draw(result, photo, assessed)
        write_whole(_kept(self._out, stamp), result.model_dump_json().encode())


def inspect(workspace: Workspace, path: Path, out: Path, *, labels: bool = False) -> Inspection:
    if path.resolve().is_relative_to(out.resolve()) or out.is_file():
        raise UsageError(f"--out {out} should be a folder of its own, and not one that holds the flight.")
    champions, flight = Champions(workspace), Delivery(path, skip=out.resolve())
    inspector = Inspector(champions, flight, out)
    stamps = {name: inspector.stamp(name) for name in flight.photos}
    waiting = [name for name, stamp in stamps.items() if not _kept(out, stamp).exists()]
    for name, read in zip(waiting, each("Inspecting", inspector.read, waiting), strict=True):
        inspector.inspect(name, stamps[name], read)

    done = Inspection(
        flight=flight.root.name,
        out=out,
        photos=len(stamps),
        counts={family: dict.fromkeys(OUTCOMES, 0) for family in FAMILIES},
        not_assessed={family: {} for family in FAMILIES},
        models={family: champion.model.version for family, champion in champions.by_family.items()},
        self_approved=champions.self_approved,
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
