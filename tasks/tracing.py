"""Which models used a photo, and which photos two versions differ by."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from models.folders import file_digest
from tasks.errors import UsageError
from tasks.intake.data_set import samples_of
from tasks.intake.manifest import SHORTEST_DIGEST, matching
from tasks.intake.samples import SPLITS, Sample
from tasks.progress import each
from tasks.promotion.history import FamilyHistory, History, Version
from tasks.workspace import Workspace


class Use(BaseModel):
    family: str
    version: int
    split: str
    state: str
    photos: int


def _uses(workspace: Workspace, history: FamilyHistory, keys: tuple[str, ...]) -> Iterator[Use]:
    def read(data_entry: int) -> list[Sample]:
        return matching(workspace.store.get(history.data_at(data_entry).manifest), *keys)

    versions = history.versions.values()
    needed = sorted({v.model.data_entry for v in versions} | {g.record.data_entry for v in versions for g in v.gates})
    found = dict(zip(needed, each("Reading manifests", read, needed), strict=True))
    for number, version in history.versions.items():
        for split in SPLITS:
            entries = (
                [gate.record.data_entry for gate in version.gates] if split == "test" else [version.model.data_entry]
            )
            if photos := {s.sha256 for entry in entries for s in found[entry] if s.split == split and s.in_use}:
                yield Use(family=history.name, version=number, split=split, state=version.state, photos=len(photos))


def uses(workspace: Workspace, *keys: str) -> list[Use]:
    """Every version that trained, tuned or was tested on the photos with these digests, or of these batches."""
    return [use for history in History.of(workspace).families.values() for use in _uses(workspace, history, keys)]


def photo_key(photo: str) -> str:
    """A file stands for its content, whatever it is called now. Anything else is a digest or a batch."""
    return file_digest(Path(photo)) if Path(photo).is_file() else photo.strip()


def uses_of(workspace: Workspace, key: str) -> list[Use]:
    """A mistyped path or batch is an error, so that it never passes for a photo that nothing used."""
    batches = {entry.record.batch for history in History.of(workspace).families.values() for entry in history.data}
    if key not in batches and not re.fullmatch(f"[0-9a-fA-F]{{{SHORTEST_DIGEST},64}}", key):
        raise UsageError(f"{key} is no file, no SHA-256 digest, and no batch of this workspace.")
    return uses(workspace, key if key in batches else key.lower())


class Difference(BaseModel):
    """From one version to another. Photos are named BATCH/PATH."""

    added: list[str]
    removed: list[str]
    relabelled: list[str]
    settings: dict[str, tuple[object, object]]
    policy: dict[str, tuple[object, object]]
    code: dict[str, tuple[object, object]]

    @property
    def summary(self) -> str:
        return f"{len(self.added)} photos added, {len(self.removed)} removed, {len(self.relabelled)} relabelled"


def _changed(old: dict[str, object], new: dict[str, object]) -> dict[str, tuple[object, object]]:
    return {key: (old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def _settings(version: Version) -> dict[str, object]:
    model = version.model
    of_stages = {f"{stage.name}.{key}": value for stage in model.stages for key, value in stage.settings.items()}
    return {"recipe": model.recipe, "preset": model.preset, "seed": model.seed, **of_stages}


def _code(version: Version) -> dict[str, object]:
    return {"training code": version.model.stages[-1].code, **version.model.libraries}


def difference(workspace: Workspace, history: FamilyHistory, old: Version, new: Version) -> Difference:
    before, after = (
        {s.sha256: s for s in samples_of(workspace, history.data_at(version.model.data_entry)) if not s.withdrawn}
        for version in (old, new)
    )

    def names(samples: Iterator[Sample]) -> list[str]:
        return sorted(f"{sample.batch}/{sample.source}" for sample in samples)

    return Difference(
        added=names(sample for sha, sample in after.items() if sha not in before),
        removed=names(sample for sha, sample in before.items() if sha not in after),
        relabelled=names(s for sha, s in after.items() if sha in before and before[sha].teaching != s.teaching),
        settings=_changed(_settings(old), _settings(new)),
        policy=_changed(*(version.report.policy if version.report else {} for version in (old, new))),
        code=_changed(_code(old), _code(new)),
    )
