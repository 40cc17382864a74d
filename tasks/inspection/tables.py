"""An inspection's results as files: a table, a map, and labels to correct."""

import csv
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from lxml import builder, etree

from tasks.inspection.results import Inspected, Seen
from tasks.intake.delivery import Delivery
from tasks.intake.proposals import Proposals
from tasks.intake.samples import Box

Results = Callable[[], Iterator[Inspected]]
"""Reads them from disk again, so that none stay in memory."""
COLUMNS = (
    "path,family,outcome,why,label,score,x0,y0,x1,y1,on_cleaned_photo,latitude,longitude,sha256,version,model_sha256"
)


def _write_csv(path: Path, heading: str, rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would take for a formula starts with `./`, which leaves a path the same path."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(heading.split(","))
        for row in rows:
            table.writerow(f"./{c}" if isinstance(c, str) and c.startswith(tuple("=+-@\t\r")) else c for c in row)


def _rows(results: Results) -> Iterator[list[object]]:
    for photo in results():
        for family, found in photo.families.items():
            faults = [[seen.label, round(seen.score, 4), *seen.box] for seen in found.seen if seen.fault]
            cleaned = photo.cleaned and family != "raindrop" and found.outcome != "not assessed"
            origin = [cleaned, *(photo.position or ("", "")), photo.sha256, found.version, found.model_sha256]
            yield from (
                [photo.path, family, found.outcome, found.why, *fault, *origin] for fault in faults or [[""] * 6]
            )


def write_table(results: Results, path: Path) -> None:
    """A row for each fault, and one for each photo and family that has none."""
    _write_csv(path, COLUMNS, _rows(results))


def write_map(results: Results, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, photo in enumerate(results()):
            point = photo.position and {"type": "Point", "coordinates": photo.position[::-1]}
            facts = {"outcome": photo.outcome} | photo.model_dump(include={"path", "sha256", "cleaned", "families"})
            feature = {"type": "Feature", "geometry": point, "properties": facts}
            file.write(("," if number else "") + "\n" + json.dumps(feature, ensure_ascii=False))
        file.write("\n]}\n")


def _voc(photo: Inspected, seen: list[Seen]) -> bytes:
    tag = builder.E

    def corners(box: list[float]) -> list[object]:
        return [tag(name, str(round(value))) for name, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)]

    size = tag.size(tag.width(str(photo.width)), tag.height(str(photo.height)), tag.depth("3"))
    objects = [tag.object(tag.name(s.label), tag.difficult("0"), tag.bndbox(*corners(s.box))) for s in seen]
    name = "".join(filter(str.isprintable, Path(photo.path).name))
    return etree.tostring(tag.annotation(tag.filename(name), size, *objects), pretty_print=True, encoding="utf-8")


def write_labels(results: Results, flight: Delivery, folder: Path) -> Proposals:
    """For each family a delivery of Pascal VOC files, with a sheet that lists the least certain photos first.

    A file that is already there may hold a person's corrections, and is left alone.
    """
    proposals: Proposals = {}
    for family in ("tower", "insulator"):
        order = []
        for photo in (photo for photo in results() if photo.sha256 and photo.families[family].version):
            found, target = photo.families[family], folder / family / photo.path
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                shutil.copyfile(flight.files[photo.path], target)
            if not target.with_suffix(".xml").exists():
                target.with_suffix(".xml").write_bytes(_voc(photo, found.seen))
            proposals.setdefault(family, {})[photo.sha256 or ""] = [Box(s.label, *s.box) for s in found.seen]
            order.append((found.certainty, photo.path))
        if order and not (sheet := folder / family / "labels.csv").exists():
            _write_csv(sheet, "file,certainty,confirmed", ((path, round(sure, 3), "") for sure, path in sorted(order)))
    return proposals
