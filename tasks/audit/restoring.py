"""Gives back the data that a version learnt from or was tested on, as it was."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from tasks.errors import Refused
from tasks.intake.checkout import is_checked_out
from tasks.intake.samples import Sample
from tasks.progress import each
from tasks.promotion.records import DataChange
from tasks.store import write_whole
from tasks.versioning import cache
from tasks.workspace import Workspace

_cached_files = lru_cache(maxsize=1)(cache.cached_files)


def photo_reader(workspace: Workspace, family: str, data: DataChange) -> Callable[[str], bytes | None]:
    """Gives a file's content by its name in a data folder, or nothing if it was erased. It keeps no copy."""
    cached = _cached_files(workspace, data.data_version)

    def read(name: str) -> bytes | None:
        place = cached.get(f"{family}/{name}")
        if near := next((path for path in (place, workspace.data(family) / name) if path and path.exists()), None):
            return near.read_bytes()
        return workspace.shelf.read(place) if place else None

    return read


def restore_photos(workspace: Workspace, family: str, data: DataChange, samples: Sequence[Sample], to: Path) -> None:
    read = photo_reader(workspace, family, data)

    def is_restored(sample: Sample) -> bool:
        for name in sample.files.values():
            if (content := read(name)) is None:
                return False
            write_whole(to / name, content, lasting=False)
        return True

    found = each("Restoring photos", is_restored, samples)
    if gone := [sample.source for sample, restored in zip(samples, found, strict=True) if not restored]:
        raise Refused(f"This cannot be repeated: {len(gone)} of its photos, such as {gone[0]}, were erased or lost.")


@contextmanager
def photos_at(workspace: Workspace, family: str, data: DataChange, samples: Sequence[Sample]) -> Iterator[Path]:
    """A data folder with these samples: the workspace's own, or a temporary one where `data/` is at another version."""
    if is_checked_out(workspace, family, data):
        yield workspace.data(family)
        return
    with tempfile.TemporaryDirectory() as scratch:
        restore_photos(workspace, family, data, samples, Path(scratch))
        yield Path(scratch)
