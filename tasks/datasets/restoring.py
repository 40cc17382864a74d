"""Gives back the data that a version learnt from or was tested on, as it was."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from tasks.core.errors import Refused
from tasks.core.progress import each
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.datasets.checkout import is_checked_out
from tasks.domain.samples import Sample
from tasks.ledger.records import DataChange
from tasks.versioning import cache

_cached_files = lru_cache(maxsize=1)(cache.cached_files)


def photo_reader(workspace: Workspace, model_name: str, data: DataChange) -> Callable[[str], bytes | None]:
    """Gives a file's content by its name in a data folder, or nothing if it was erased. It keeps no copy."""
    cached = _cached_files(workspace, data.data_version)

    def read(name: str) -> bytes | None:
        place = cached.get(f"{model_name}/{name}")
        near = next((path for path in (place, workspace.data(model_name) / name) if path and path.exists()), None)
        if near:
            return near.read_bytes()
        return workspace.remote_store.read(place) if place else None

    return read


def restore_photos(
    workspace: Workspace, model_name: str, data: DataChange, samples: Sequence[Sample], to: Path
) -> None:
    """Write the samples' photos of a data version into the folder `to`. If any is erased or lost, raise Refused."""
    read = photo_reader(workspace, model_name, data)

    def is_restored(sample: Sample) -> bool:
        for name in sample.files.values():
            content = read(name)
            if content is None:
                return False
            write_whole(to / name, content, lasting=False)
        return True

    found = each("Restoring photos", is_restored, samples)
    gone = [sample.source for sample, restored in zip(samples, found, strict=True) if not restored]
    if gone:
        raise Refused(f"This cannot be repeated: {len(gone)} of its photos, such as {gone[0]}, were erased or lost.")


@contextmanager
def photos_at(workspace: Workspace, model_name: str, data: DataChange, samples: Sequence[Sample]) -> Iterator[Path]:
    """Yield a folder with these samples' photos.

    It is the workspace's own, or a temporary one if that is at another version.
    """
    if is_checked_out(workspace, model_name, data):
        yield workspace.data(model_name)
        return
    with tempfile.TemporaryDirectory() as scratch:
        restore_photos(workspace, model_name, data, samples, Path(scratch))
        yield Path(scratch)
