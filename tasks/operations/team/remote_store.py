"""The files that clones share, on the workspace's DVC remote. Each is named by where it lies in a clone.

DVC's cache keeps DVC's layout there, so `dvc pull` reads it. Linewarden's own files lie under `linewarden/`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasks.core.errors import LinewardenError, ServiceError
from tasks.core.progress import each
from tasks.core.store import RemoteStore, write_whole
from tasks.versioning import repository
from tasks.versioning.cache import CACHE

PLACES = {CACHE: "", ".linewarden": "linewarden/"}
AT_ONCE = 16


@dataclass(frozen=True)
class DvcRemoteStore(RemoteStore):
    settings: Path
    """The workspace whose DVC settings name the remote."""
    root: Path
    name = "team"

    @contextmanager
    def _remote_path(self, path: Path) -> Iterator[tuple[Any, str]]:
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
        with self._remote_path(path) as (files, name), suppress(FileNotFoundError):
            return files.read_bytes(name)
        return None

    def listed(self, folder: Path) -> list[Path]:
        with self._remote_path(folder) as (files, name):
            return [folder / files.relpath(found, name) for found in files.find(name)]

    def send(self, paths: Iterable[Path]) -> None:
        def send_one(path: Path) -> None:
            with self._remote_path(path) as (files, name):
                if files.protocol != "s3":
                    files.makedirs(files.parent(name), exist_ok=True)
                files.put_file(str(path), name)

        list(each("Uploading", send_one, list(paths), AT_ONCE, AT_ONCE))

    def fetch(self, paths: Iterable[Path]) -> None:
        def fetch_one(path: Path) -> None:
            content = self.read(path)
            if content is not None:
                write_whole(path, content)

        missing = [path for path in paths if not path.exists()]
        if missing:
            list(each("Downloading", fetch_one, missing, AT_ONCE, AT_ONCE))

    def drop(self, paths: Iterable[Path]) -> None:
        def drop_one(path: Path) -> None:
            with self._remote_path(path) as (files, name), suppress(FileNotFoundError):
                if files.protocol == "s3" and _keeps_versions(files.fs, name.partition("/")[0]):
                    _delete_versions(files.fs, name)
                elif files.exists(name):
                    files.rm(name, recursive=True)

        list(each("Erasing", drop_one, list(paths), AT_ONCE, AT_ONCE))


def _keeps_versions(s3: Any, bucket: str) -> bool:
    """A bucket whose versioning is suspended still has the versions from before."""
    return "Status" in s3.call_s3("get_bucket_versioning", Bucket=bucket)


def _delete_versions(s3: Any, name: str) -> None:
    """A plain delete only hides an object of a versioned bucket. S3 lists a page at a time, so this goes on asking."""
    bucket, _, key = name.partition("/")
    while True:
        page = s3.call_s3("list_object_versions", Bucket=bucket, Prefix=key)
        versions = [*page.get("Versions", []), *page.get("DeleteMarkers", [])]
        doomed = [version for version in versions if version["Key"] == key or version["Key"].startswith(f"{key}/")]
        for version in doomed:
            s3.call_s3("delete_object", Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
        if not doomed or not page["IsTruncated"]:
            return
