"""Files that never change, kept by their SHA-256: manifests, reports, score rows and models."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from models.folders import CARD, WEIGHTS, model_digest
from tasks.core.errors import Refused

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def digest(content: bytes) -> str:
    """Return the SHA-256 of the content, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def canonical(value: object) -> bytes:
    """Return a JSON value as bytes that do not depend on the order of its keys."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def value_digest(value: object) -> str:
    """Return the SHA-256 of a JSON value."""
    return digest(canonical(value))


def aside(path: Path) -> Path:
    """Return a hidden place beside `path` in which to build it before it is renamed. It makes the parent folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"._{uuid.uuid4().hex}")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Make the error of a full disk name `path`. Left alone, it names no file, a temporary one, or a copy's source."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_whole(path: Path, content: bytes, *, lasting: bool = True) -> None:
    """Replace a file, so that a kill leaves its old content or its new. If `lasting`, so does a power cut."""
    unfinished = aside(path)
    try:
        with writing_to(path), unfinished.open("wb") as file:
            file.write(content)
            if lasting:
                file.flush()
                os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


class RemoteStore:
    """The storage that a team's clones share, in which a file is named by its path in a clone.

    This base class is a single host's, and holds nothing.
    """

    name = ""
    """That of the DVC remote on which it lies, or empty."""

    def read(self, path: Path) -> bytes | None:
        """Return a file's content and keep no copy, or return None if the storage lacks it."""
        return None

    def listed(self, folder: Path) -> list[Path]:
        """Return all files that the storage has under a folder."""
        return []

    def send(self, paths: Iterable[Path]) -> None:
        """Upload these files."""
        return

    def fetch(self, paths: Iterable[Path]) -> None:
        """Download those of these files that are not here yet. One that the storage lacks is skipped."""

    def drop(self, paths: Iterable[Path]) -> None:
        """Destroy these files or folders, with any older versions that the storage keeps."""


@dataclass(frozen=True)
class Store:
    """Files kept by their digest, in `folder` and on the remote store."""

    folder: Path
    remote_store: RemoteStore

    def put(self, content: bytes) -> str:
        """Keep the content, and return its digest."""
        name = digest(content)
        if not (self.folder / name).exists() or (self.folder / name).read_bytes() != content:
            write_whole(self.folder / name, content)
        self.remote_store.send([self.folder / name])
        return name

    def get(self, name: str) -> bytes:
        """Return the content with this digest. One that is missing or altered raises Refused."""
        path = self.folder / name
        self.remote_store.fetch([path])
        content = path.read_bytes() if path.exists() else None
        if content is None or digest(content) != name:
            raise Refused(f"{path} is missing or was altered: it does not match the digest that the ledger holds.")
        return content

    def erase(self, name: str) -> None:
        """Destroy a file here and on the team's storage. One that is gone already is no error."""
        self.remote_store.drop([self.folder / name])
        (self.folder / name).unlink(missing_ok=True)

    def put_model(self, source: Path) -> str:
        """Keep the card and the weights of the model in `source`, and return its digest."""
        name = model_digest(source)
        target = self.folder / "models" / name
        if not target.exists():
            unfinished = aside(target)
            for part in (CARD, WEIGHTS):
                write_whole(unfinished / part, (source / part).read_bytes())
            shutil.move(unfinished, target)
        self.remote_store.send(target / part for part in (CARD, WEIGHTS))
        return name

    def model(self, name: str) -> Path:
        """Return a model's folder. One that is missing or does not match its digest raises Refused."""
        folder = self.folder / "models" / name
        self.remote_store.fetch(folder / part for part in (CARD, WEIGHTS))
        if not all((folder / part).exists() for part in (CARD, WEIGHTS)) or model_digest(folder) != name:
            raise Refused(f"The model in {folder} is missing or was altered: it does not match the ledger's digest.")
        return folder
