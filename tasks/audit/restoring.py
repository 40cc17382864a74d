"""Gives back the data that a version learnt from or was tested on, as it was."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tasks import versioning
from tasks.errors import Refused
from tasks.intake.samples import Sample
from tasks.promotion.records import DataChange
from tasks.workspace import Workspace


def photo_files(workspace: Workspace, family: str, data: DataChange, samples: Sequence[Sample]) -> dict[str, Path]:
    """Where each sample's files lie now, by their names in a data folder. Erased ones are left out."""
    cached = versioning.cached_files(workspace, data.data_version)
    names = {name for sample in samples for name in sample.files.values()}
    places = {name: (cached.get(f"{family}/{name}"), workspace.data(family) / name) for name in sorted(names)}
    found = {name: next((path for path in paths if path and path.exists()), None) for name, paths in places.items()}
    return {name: path for name, path in found.items() if path}


def restore_photos(workspace: Workspace, family: str, data: DataChange, samples: Sequence[Sample], to: Path) -> None:
    files = photo_files(workspace, family, data, samples)
    if gone := [sample.source for sample in samples if not set(sample.files.values()) <= files.keys()]:
        raise Refused(f"This cannot be repeated: {len(gone)} of its photos, such as {gone[0]}, were erased or lost.")
    for name, path in files.items():
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, to / name)
