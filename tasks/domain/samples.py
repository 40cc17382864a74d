"""A sample: one photo, or one pair, with its labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tasks.core.errors import DataError
from tasks.core.store import digest
from tasks.domain.photos import Photo, PhotoError, decode, read_sensor

SPLITS = ("train", "val", "test")
NAME_DIGITS = 24
HELD = "held"
"""The split of a photo that would join two others. Nothing uses it."""
CROWD = "crowd"
DIFFICULT = "difficult"


class Box(NamedTuple):
    """In pixels of the upright photo."""

    label: str
    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def corners(self) -> list[float]:
        return [self.x0, self.y0, self.x1, self.y1]


class IgnoredBox(NamedTuple):
    """A box that is neither an example nor background. A model is not scored on what it finds or misses there."""

    box: Box
    reason: str
    """`CROWD`, as in COCO, or `DIFFICULT`, as in Pascal VOC."""


class Partner(NamedTuple):
    """The second photo of a pair, which serves as the first one's label."""

    source: str
    sha256: str = ""
    shift: tuple[int, int] = (0, 0)
    """Where the first photo's corner lies in this one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """A row of the manifest: one photo, or one pair, with its labels and measures."""

    source: str
    """Its path in the delivery."""
    sha256: str = ""
    batch: str = ""
    group: str = ""
    split: str = ""
    asset: str = ""
    """The tower that it shows, where the delivery says."""
    label: str = ""
    boxes: tuple[Box, ...] = ()
    ignored: tuple[IgnoredBox, ...] = ()
    """These are not among `boxes`."""
    model_labelled: bool = False
    """Its labels are what a model proposed, and no person has confirmed them."""
    confirmed: bool = False
    slices: tuple[tuple[str, str], ...] = ()
    partner: Partner | None = None
    width: int = 0
    height: int = 0
    brightness: float = 0.0
    contrast: float = 0.0
    sharpness: float = 0.0
    fingerprint: bytes = b""
    kind: str = ""
    scaling: str = ""
    camera: str = ""
    taken: float | None = None
    position: tuple[float, float] | None = None
    withdrawn: str = ""
    """The reason, if it was withdrawn. Its row stays, so that its group keeps its split."""
    erased: bool = False

    @property
    def sources(self) -> dict[str, str]:
        """The paths that its photos had in the delivery, by digest."""
        return {self.sha256: self.source} | ({self.partner.sha256: self.partner.source} if self.partner else {})

    @property
    def files(self) -> dict[str, str]:
        """The names of its photos in the model's data folder, by digest."""
        return {sha: stored_name(self.batch, sha, source) for sha, source in self.sources.items()}

    @property
    def in_use(self) -> bool:
        """A model's own labels may train, but never judge."""
        return not self.withdrawn and (self.split == "train" or not self.model_labelled)

    @property
    def teaching(self) -> tuple[object, ...]:
        """All that a corrected delivery can change about what the photo means."""
        taught = self.label, self.boxes, self.partner.sha256 if self.partner else ""
        # The ledger holds digests of this value, so a sample without ignored boxes must keep its three parts.
        return (*taught, self.ignored) if self.ignored else taught

    def path(self, folder: Path, sha256: str = "") -> Path:
        """Return where the photo, or by its digest its partner, lies in the data folder or else in the delivery."""
        sha256 = sha256 or self.sha256
        return folder / (self.files[sha256] if self.batch else _as_on_disk(self.sources[sha256]))

    def photo(self, folder: Path, sha256: str = "") -> Photo:
        """Return the photo at `path`. A file that is missing or was changed raises DataError."""
        sha256 = sha256 or self.sha256
        source = self.sources[sha256]
        path = self.path(folder, sha256)
        content = path.read_bytes() if path.is_file() else b""
        if digest(content) != sha256:
            raise _changed(path, source)
        try:
            return decode(content)
        except PhotoError as error:
            raise DataError(f"{path} ({source}): {error}") from error

    def sensor(self, folder: Path) -> str:
        """Return `Photo.sensor` without decoding the photo."""
        try:
            return read_sensor(self.path(folder))
        except OSError as error:
            raise _changed(self.path(folder), self.source) from error


def _changed(path: Path, source: str) -> DataError:
    return DataError(f"{path} ({source}) is missing, or changed after it was checked. `dvc checkout` restores it.")


def _as_on_disk(source: str) -> str:
    """A delivery's paths spell out the bytes that are not UTF-8."""
    return os.fsdecode(re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), source.encode()))


def stored_name(batch: str, sha256: str, source: str) -> str:
    """Named by content, so that `DJI_0001.JPG` from two flights never collide."""
    return f"batches/{batch}/{sha256[:NAME_DIGITS]}{PurePosixPath(source).suffix.lower()}"


def files_of(samples: Sequence[Sample]) -> dict[str, str]:
    """Return the digest of each photo that belongs in the data folder, by its name there."""
    return {name: sha for sample in samples if not sample.withdrawn for sha, name in sample.files.items()}


SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
