"""Takes erased photos out of archived label files. LabelMe embeds the whole photo, and a sheet may give its place."""

import json
import posixpath
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tasks.core.documents import DocumentError, read_json
from tasks.domain.samples import Sample
from tasks.formats.label_archives import label_archive_name, pack_labels, unpack_labels
from tasks.formats.labelme import is_labelme
from tasks.formats.sheets import located_files
from tasks.intake.labels.finder import stem_of

SHEETS = (".csv", ".tsv", ".xlsx")


def _stem(path: str) -> str:
    return stem_of(posixpath.basename(path.replace("\\", "/")))


def _without(file: Path, name: str, stems: set[str]) -> bytes | None:
    """What may stay of one label file: None for a sheet with the position of an erased photo."""
    try:
        if file.suffix in SHEETS and stems.intersection(map(_stem, located_files(file))):
            return None
        if file.suffix == ".json" and _stem(posixpath.splitext(name)[0]) in stems:
            content = read_json(file)
            if is_labelme(content) and content.get("imageData"):
                return json.dumps(content | {"imageData": None}).encode()
    except DocumentError:
        return None
    return file.read_bytes()


def redacted(archive: bytes, erased: Sequence[Sample]) -> bytes | None:
    """The archive without these photos' pixels and positions, or None if it holds neither."""
    stems = {_stem(sample.source) for sample in erased}
    files = unpack_labels(archive)
    kept = dict(files)
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in files if name.lower().endswith((*SHEETS, ".json"))):
            file = Path(scratch, f"labels{posixpath.splitext(name)[1].lower()}")
            file.write_bytes(files[name])
            content = _without(file, name, stems)
            if content is None:
                del kept[name]
            else:
                kept[name] = content
    return None if kept == files else pack_labels(kept)


def redact_archives(folder: Path, erased: Sequence[Sample]) -> tuple[dict[str, Callable[[], bytes]], list[str]]:
    """Return the label archives to add to a model's data folder, and the names of those that they replace."""
    additions: dict[str, Callable[[], bytes]] = {}
    removals = []
    for path in folder.glob("batches/*/labels-*.zip") if erased else ():
        content = redacted(path.read_bytes(), erased)
        if content is not None:
            additions[label_archive_name(path.parent.name, content)] = partial(bytes, content)
            removals.append(path.relative_to(folder).as_posix())
    return additions, removals
