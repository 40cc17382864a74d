"""The files that clones share, on the workspace's DVC remote. Each is named by where it lies in a clone.

DVC's cache keeps DVC's layout there, so `dvc pull` reads it. Linewarden's own files lie under `linewarden/`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasks.errors import LinewardenError, ServiceError
from tasks.progress import each
from tasks.store import Shelf, write_whole
from tasks.versioning import repository
from tasks.versioning.cache import CACHE

PLACES = {CACHE: "", ".linewarden": "linewarden/"}
AT_ONCE = 16


@dataclass(frozen=True)
class RemoteShelf(Shelf):
    settings: Path
    """The workspace whose DVC settings name the remote."""
    root: Path

    @contextmanager
    def _far(self, path: Path) -> Iterator[tuple[Any, str]]:
        name = next(
            prefix + path.relative_to(self.root / folder).as_posix()
            for folder, prefix in PLACES.items()
            if path.is_relative_to(self.root / folder)
        )
        files, base = repository.remote(self.settings)
        try:
            yield files, f"{base}/{name}"
        except LinewardenError:
            raise
        except Exception as error:  # Each kind of remote raises its own.
            raise ServiceError(f"The DVC remote {base} cannot be used: {error or type(error).__name__}") from None

    def read(self, path: Path) -> bytes | None:
        with self._far(path) as (files, name), suppress(FileNotFoundError):
            return files.read_bytes(name)
        return None

    def holds(self, path: Path) -> bool:
        with self._far(path) as (files, name):
            return files.exists(name)

    def listed(self, folder: Path) -> list[Path]:
        with self._far(folder) as (files, name):
            return [folder / files.relpath(found, name) for found in files.find(name)]

    def send(self, paths: Iterable[Path]) -> None:
        def send_one(path: Path) -> None:
            with self._far(path) as (files, name):
                if files.protocol != "s3":
                    files.makedirs(files.parent(name), exist_ok=True)
                files.put_file(str(path), name)

        list(each("Uploading", send_one, list(paths), AT_ONCE, AT_ONCE))

    def fetch(self, paths: Iterable[Path]) -> None:
        def fetch_one(path: Path) -> None:
            if (content := self.read(path)) is not None:
                write_whole(path, content)

        if missing := [path for path in paths if not path.exists()]:
            list(each("Downloading", fetch_one, missing, AT_ONCE, AT_ONCE))

    def drop(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with self._far(path) as (files, name), suppress(FileNotFoundError):
                files.rm_file(name)
