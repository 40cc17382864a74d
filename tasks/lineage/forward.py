"""Which models used a photo."""

import re
from collections.abc import Iterator

from pydantic import BaseModel

from tasks.core.errors import UsageError
from tasks.core.progress import each
from tasks.core.workspace import Workspace
from tasks.domain.samples import SPLITS, Sample
from tasks.formats.manifest import SHORTEST_DIGEST, matching
from tasks.ledger.history import History, ModelHistory


class Use(BaseModel):
    """How many of the photos in question one version had in one split."""

    family: str
    version: int
    split: str
    state: str
    photos: int


def _uses(workspace: Workspace, history: ModelHistory, keys: tuple[str, ...]) -> Iterator[Use]:
    def read(data_entry: int) -> list[Sample]:
        return matching(workspace.store.get(history.data_at(data_entry).manifest), *keys)

    versions = history.versions.values()
    needed = sorted({v.record.data_entry for v in versions} | {g.record.data_entry for v in versions for g in v.gates})
    found = dict(zip(needed, each("Reading manifests", read, needed), strict=True))
    for number, version in history.versions.items():
        for split in SPLITS:
            entries = (
                [gate.record.data_entry for gate in version.gates] if split == "test" else [version.record.data_entry]
            )
            photos = {s.sha256 for entry in entries for s in found[entry] if s.split == split and s.in_use}
            if photos:
                yield Use(family=history.name, version=number, split=split, state=version.state, photos=len(photos))


def uses(workspace: Workspace, *keys: str) -> list[Use]:
    """Return every version that was trained, tuned or tested on the photos with these digests, or of these batches."""
    return [use for history in History.of(workspace).models.values() for use in _uses(workspace, history, keys)]


def uses_of(workspace: Workspace, key: str) -> list[Use]:
    """Return the uses of one digest or batch. A mistyped one raises UsageError, lest it pass for an unused photo."""
    batches = {entry.record.batch for history in History.of(workspace).models.values() for entry in history.data}
    if key not in batches and not re.fullmatch(f"[0-9a-fA-F]{{{SHORTEST_DIGEST},64}}", key):
        raise UsageError(f"{key} is no file, no SHA-256 digest, and no batch of this workspace.")
    return uses(workspace, key if key in batches else key.lower())
