"""A delivery's files, and what each photo in it turned out to be."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path, PurePosixPath
from typing import Protocol

from tasks.core.documents import MOST_COLLECTION_BYTES
from tasks.core.errors import ServiceError, UsageError
from tasks.core.names import fold
from tasks.core.progress import each
from tasks.core.store import digest
from tasks.domain.photos import Photo, PhotoError, decode
from tasks.domain.readings import Limit, Reading
from tasks.domain.samples import SPLIT_NAMES, Sample
from tasks.intake.measures import SIDE, measure

PHOTO_TYPES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp"}
UNREAD_TYPES = {".dng", ".heic", ".heif", ".avif", ".gif", ".raw", ".arw", ".cr2", ".cr3", ".nef"}
LITTER = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
MOST_FILES = 2_000_000
MOST_PHOTO_BYTES = 2**30


class ReadError(ServiceError):
    """The system would not give a file's bytes. That says nothing of what the file holds."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} cannot be read ({cause}). Check that its card or disk is connected and that you may read it, "
            "then run the command again. If only this file is lost, work on a copy of the folder without it."
        )


def utf8_name(name: str) -> str:
    """Return a file's name as text that can be stored. A byte that is not UTF-8 is spelt out, as in `\\xb2`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def folders_of(path: str) -> list[str]:
    """Return the folders of a path in a delivery, as they are compared."""
    return [fold(part) for part in path.split("/")[:-1]]


class Delivery:
    """A folder, or one photo with what lies beside it. Nothing outside it is ever opened.

    Whatever the system fails to read raises `ReadError`. With `partial`, a subfolder or label file that fails is
    only listed in `unread`, and the caller must report it.
    """

    def __init__(
        self, path: Path, renames: Mapping[str, str] | None = None, skip: Path | None = None, *, partial: bool = False
    ) -> None:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        path = path.parent.resolve() / path.name if path.is_file() else path.resolve()
        self.root = path if path.is_dir() else path.parent
        self.files: dict[str, Path] = {}
        """By path in the delivery, with `/`."""
        self.notes: list[str] = []
        self.label_files: set[str] = set()
        """Those that a reader took labels from."""
        self.unread: dict[str, str] = {}
        """The system's reason for each file that it failed to read. A folder's path ends with `/`."""
        self._partial = partial
        self._renames = {fold(old): fold(new) for old, new in (renames or {}).items()}
        self._outside: set[str] = set()
        self._walk(path.is_dir(), skip)
        self.photos = [name for name in self._photos() if path.is_dir() or self.files[name] == path]
        if not self.photos:
            self.require_read()
            raise UsageError(
                f"{path} {'holds no' if path.is_dir() else 'is not a'} JPEG, PNG, TIFF, BMP or WebP photo."
            )

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.unread[name] = error.strerror or str(error)
            raise ReadError(self.root / name, self.unread[name]) from error

    def _tolerating(self) -> AbstractContextManager[None]:
        return suppress(ReadError) if self._partial else nullcontext()

    def require_read(self) -> None:
        """Raise `ReadError` for the first file that could not be read, if there was one."""
        for name, cause in self.unread.items():
            raise ReadError(self.root / name, cause)

    def _walk(self, deep: bool, skip: Path | None) -> None:
        waiting = [(self.root, "")]
        while waiting:
            folder, prefix = waiting.pop()
            with self._tolerating(), self._reading(prefix), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.startswith((".", "~$")) or entry.name.casefold() in LITTER:
                        continue
                    name = prefix + utf8_name(entry.name)
                    path = folder / entry.name
                    if entry.is_symlink() and not (entry.is_file() and path.resolve().is_relative_to(self.root)):
                        self._outside.add(name)
                        self.files[name] = path
                        self.notes.append(f"{name} is a link to a folder or out of the delivery, and was not followed.")
                    elif entry.is_file():
                        self.files[name] = path
                    elif entry.is_dir() and deep and path != skip:
                        waiting.append((path, f"{name}/"))
            if len(self.files) > MOST_FILES:
                raise UsageError(f"{self.root} holds more than the limit of {MOST_FILES:,} files. Deliver it in parts.")
        self.files = dict(sorted(self.files.items()))
        self.notes.sort()

    def _photos(self) -> list[str]:
        """Raw files and other types that cannot be read count too, unless a readable twin lies beside them."""
        parts = {name: os.path.splitext(name) for name in self.files}  # noqa: PTH122 (ten times as fast)
        readable = {stem for stem, suffix in parts.values() if suffix.lower() in PHOTO_TYPES}
        return [
            name
            for name, (stem, suffix) in parts.items()
            if suffix.lower() in PHOTO_TYPES or (suffix.lower() in UNREAD_TYPES and stem not in readable)
        ]

    def named(self, *suffixes: str) -> list[str]:
        """Return the label files that have one of the suffixes.

        Each is read once here, since to a reader of labels a failing disk looks like a bad label.
        """
        names = [name for name in self.files if name.lower().endswith(suffixes) and name not in self._outside]
        for name in names:
            with self._tolerating():
                self._bytes(name, MOST_COLLECTION_BYTES)
        return names

    def class_name(self, text: str) -> str:
        return self._renames.get(fold(text), fold(text))

    def stat(self, name: str) -> os.stat_result:
        """Return a file's size and times, or raise `ReadError`. A link is followed only within the delivery."""
        with self._reading(name):
            return self.files[name].stat(follow_symlinks=name not in self._outside)

    def _bytes(self, name: str, most: int) -> bytes | None:
        """Return a file's content, or nothing if it has more than `most` bytes."""
        size = self.stat(name).st_size
        if size > most:
            return None
        with self._reading(name):
            content = self.files[name].read_bytes()
            if len(content) < size:
                raise OSError(f"only {len(content):,} of its {size:,} bytes came")
        return content

    def read(self, name: str) -> bytes:
        """Return the bytes of a file that was checked before, or raise `ReadError`."""
        with self._reading(name):
            return self.files[name].read_bytes()

    def content(self, name: str) -> bytes:
        """Return a photo's bytes. `PhotoError` says that the file is of no use, and `ReadError` that reading failed."""
        if name in self._outside:
            raise PhotoError("it is a link that leads out of the delivery")
        if PurePosixPath(name).suffix.lower() in UNREAD_TYPES:
            raise PhotoError("this type of photo is not read; save it as JPEG, PNG or TIFF")
        content = self._bytes(name, MOST_PHOTO_BYTES)
        if content is None:
            raise PhotoError("it is larger than the limit of 1 GiB")
        return content

    def examine(self, name: str, at_least: int | None = SIDE) -> tuple[Reading, Photo | None]:
        """Return a photo's reading and the photo. One that does not decode has a fault, and no photo."""
        assigned = {SPLIT_NAMES[folder] for folder in folders_of(name) if folder in SPLIT_NAMES}
        try:
            content = self.content(name)
            photo = decode(content, at_least)
        except PhotoError as error:
            return Reading(Sample(source=name), {"decodable": str(error)}), None
        sample = Sample(
            source=name,
            sha256=digest(content),
            split=assigned.pop() if len(assigned) == 1 else "",
            width=photo.width,
            height=photo.height,
            kind=photo.kind,
            scaling=photo.scaling,
            camera=photo.camera,
            taken=photo.taken,
            position=photo.position,
            **vars(measure(photo.image)),
        )
        return Reading(sample), photo

    def read_each(self, label: Callable[[Reading, Photo], Reading]) -> list[Reading]:
        """Return a reading for every photo. Those that decode go through `label`, on several threads."""

        def read(name: str) -> Reading:
            reading, photo = self.examine(name)
            return label(reading, photo) if photo else reading

        return list(each("Checking photos", read, self.photos, lead=256))


class DeliveryReader(Protocol):
    """What validation needs of a family."""

    limits: tuple[Limit, ...]
    """Its own, beyond those that all photos are held to."""

    def read(self, delivery: Delivery) -> list[Reading]:
        """Return a reading for each photo of the delivery. A bad photo or label is a fault there, not an exception."""
