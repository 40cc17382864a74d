"""An inspection's results as files: a table and a map. Each is written whole or not at all."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tasks.core.store import write_whole
from tasks.inspection.results import Inspected

Results = Callable[[], Iterator[Inspected]]
"""Reads them from disk again, so that none stay in memory."""
ON_THE_MAP = {"outcome", "why", "version", "model_sha256", "seen", "certainty"}
COLUMNS = (
    "path,family,outcome,why,label,score,x0,y0,x1,y1,on_cleaned_photo,latitude,longitude,sha256,version,model_sha256"
)


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Return rows as CSV. Text that a spreadsheet would take for a formula starts with `./`, which keeps a path."""
    text = io.StringIO()
    table = csv.writer(text, delimiter=delimiter)
    for row in rows:
        table.writerow(f"./{c}" if isinstance(c, str) and c.startswith(tuple("=+-@\t\r")) else c for c in row)
    return text.getvalue()


def _rows(results: Results) -> Iterator[list[object]]:
    for photo in results():
        for model_name, found in photo.families.items():
            faults = [[one.label, round(one.score, 4), *one.box] for one in found.seen if one.fault]
            position = photo.position or ("", "")
            origin = [found.on_cleaned_photo, *position, photo.sha256, found.version, found.model_sha256]
            yield from (
                [photo.path, model_name, found.outcome, found.why, *fault, *origin] for fault in faults or [[""] * 6]
            )


def write_table(results: Results, path: Path) -> None:
    """A row for each fault, and one for each photo and family that has none."""
    write_whole(path, (csv_text([COLUMNS.split(",")]) + csv_text(_rows(results))).encode("utf-8-sig"))


def _feature(photo: Inspected) -> str:
    point = photo.position and {"type": "Point", "coordinates": photo.position[::-1]}
    facts: dict[str, object] = {"outcome": photo.outcome} | photo.model_dump(include={"path", "sha256", "cleaned"})
    facts["families"] = {name: found.model_dump(include=ON_THE_MAP) for name, found in photo.families.items()}
    return json.dumps({"type": "Feature", "geometry": point, "properties": facts}, ensure_ascii=False)


def write_map(results: Results, path: Path) -> None:
    """Write GeoJSON with a feature for each photo. One with no position has no geometry."""
    features = ",\n".join(map(_feature, results()))
    write_whole(path, f'{{"type": "FeatureCollection", "features": [\n{features}\n]}}\n'.encode())
