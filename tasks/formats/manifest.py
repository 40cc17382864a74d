"""The manifest: a Parquet row for each sample, with GPS positions in a side table."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from models.folders import file_digest
from tasks.core.errors import UsageError
from tasks.core.store import value_digest
from tasks.domain.samples import Box, IgnoredBox, Partner, Sample

FORMAT = b"1"
FORMAT_WITH_IGNORED = b"2"
"""Adds the column `ignored`. Only a manifest that has such boxes is written so."""
MANIFEST = "manifest.parquet"
POSITIONS = "positions.parquet"
SHORTEST_DIGEST = 8

_BOX = pa.struct([("label", pa.string()), *((corner, pa.float64()) for corner in Box._fields[1:])])
_COLUMNS = {
    **dict.fromkeys(("sha256", "source", "batch", "group", "split", "asset", "label"), pa.string()),
    "boxes": pa.list_(_BOX),
    "slices": pa.map_(pa.string(), pa.string()),
    **dict.fromkeys(("clean_source", "clean_sha256"), pa.string()),
    **dict.fromkeys(("shift_x", "shift_y", "width", "height"), pa.int32()),
    **dict.fromkeys(("brightness", "contrast", "sharpness", "taken"), pa.float64()),
    "fingerprint": pa.binary(),
    **dict.fromkeys(("kind", "scaling", "camera", "withdrawn"), pa.string()),
    **dict.fromkeys(("model_labelled", "confirmed", "erased"), pa.bool_()),
}
_IGNORED_COLUMN = {"ignored": pa.list_(pa.struct([("box", _BOX), ("reason", pa.string())]))}
_PARTNER_COLUMNS: dict[str, Callable[[Sample], object]] = {
    "clean_source": lambda sample: sample.partner.source if sample.partner else "",
    "clean_sha256": lambda sample: sample.partner.sha256 if sample.partner else "",
    "shift_x": lambda sample: sample.partner.shift[0] if sample.partner else 0,
    "shift_y": lambda sample: sample.partner.shift[1] if sample.partner else 0,
}
_POSITION_COLUMNS = {"sha256": pa.string(), "latitude": pa.float64(), "longitude": pa.float64()}


def _encode(columns: dict[str, list[object]], types: dict[str, pa.DataType], stamp: bytes = FORMAT) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, pa.schema(types, {b"format": stamp})), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def _table(content: bytes, columns: list[str] | None = None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(content))
    if file.schema_arrow.metadata[b"format"] not in (FORMAT, FORMAT_WITH_IGNORED):
        raise UsageError("This manifest was written by a newer Linewarden. Upgrade to read it.")
    return file.read(columns)


def encode_manifest(samples: Sequence[Sample]) -> bytes:
    """Write the samples as Parquet, in the oldest format that can hold them."""
    ignoring = any(sample.ignored for sample in samples)
    types = _COLUMNS | _IGNORED_COLUMN if ignoring else _COLUMNS
    columns = {name: list(map(_PARTNER_COLUMNS.get(name, attrgetter(name)), samples)) for name in types}
    return _encode(columns, types, FORMAT_WITH_IGNORED if ignoring else FORMAT)


def encode_positions(samples: Sequence[Sample]) -> bytes:
    """Return the samples' GPS positions as Parquet. They are kept apart, so that a manifest can be shared."""
    rows = [(sample.sha256, *sample.position) for sample in samples if sample.position]
    return _encode({name: [row[i] for row in rows] for i, name in enumerate(_POSITION_COLUMNS)}, _POSITION_COLUMNS)


def decode_manifest(manifest: bytes, positions: bytes | None = None, only: Sequence[str] | None = None) -> list[Sample]:
    """Return a manifest's samples, or those whose digests `only` names. A newer format raises UsageError."""
    table = _table(manifest)
    if only is not None:
        table = table.filter(pc.is_in(table["sha256"], pa.array(only, pa.string())))
    places = _table(positions).to_pylist() if positions else []
    where = {row["sha256"]: (row["latitude"], row["longitude"]) for row in places}
    samples = []
    for batch in table.to_batches(4096):
        for row in batch.to_pylist():
            row.update(boxes=tuple(Box(**box) for box in row["boxes"]), slices=tuple(row["slices"]))
            row["ignored"] = tuple(IgnoredBox(Box(**item["box"]), item["reason"]) for item in row.get("ignored", ()))
            source, sha256, x, y = map(row.pop, _PARTNER_COLUMNS)
            row["partner"] = Partner(source, sha256, (x, y)) if sha256 else None
            samples.append(Sample(**row, position=where.get(row["sha256"])))
    return samples


def read_manifest(folder: Path) -> list[Sample]:
    """Return the samples of a model's data folder, without their positions."""
    return decode_manifest((folder / MANIFEST).read_bytes())


def matching(manifest: bytes, *keys: str) -> list[Sample]:
    """Return the samples that came in a batch of one of these names, or have a photo whose digest starts so.

    Only their digest, batch, split and state are filled.
    """
    columns = ["sha256", "clean_sha256", "batch", "split", "withdrawn", "model_labelled"]
    table = _table(manifest, columns)
    whole = pa.array(keys, pa.string())
    found = pc.is_in(table["batch"], whole)
    for column in ("sha256", "clean_sha256"):
        found = pc.or_(found, pc.is_in(table[column], whole))
        for start in (key for key in keys if SHORTEST_DIGEST <= len(key) < 64):
            found = pc.or_(found, pc.starts_with(table[column], start))
    return [Sample(source="", **row) for row in table.filter(found).drop_columns("clean_sha256").to_pylist()]


def in_split(samples: Iterable[Sample], split: str) -> list[Sample]:
    """Return the samples in use in a split. They are sorted by digest, so the order of deliveries does not matter."""
    return sorted((s for s in samples if s.split == split and s.in_use), key=lambda sample: sample.sha256)


def split_digest(samples: Iterable[Sample], split: str) -> str:
    """Return a digest that changes just when the split's photos, labels, groups or slices do."""
    return value_digest([(s.sha256, s.teaching, s.group, s.slices) for s in in_split(samples, split)])


def located(positions: bytes) -> set[str]:
    """Return the digests of the photos in a table of positions."""
    return set(_table(positions)["sha256"].to_pylist())


def photo_key(photo: str) -> str:
    """Return a key for `matching`: a file's digest, whatever it is called now, or else the text itself."""
    return file_digest(Path(photo)) if Path(photo).is_file() else photo.strip()
