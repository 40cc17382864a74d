"""What two versions differ by."""

from collections.abc import Iterator

from pydantic import BaseModel

from tasks.core.workspace import Workspace
from tasks.datasets.versions import samples_of
from tasks.domain.samples import Sample
from tasks.ledger.history import ModelHistory, Version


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
    model = version.record
    of_stages = {f"{stage.name}.{key}": value for stage in model.stages for key, value in stage.settings.items()}
    return {"recipe": model.recipe, "preset": model.preset, "seed": model.seed, **of_stages}


def _code(version: Version) -> dict[str, object]:
    return {"training code": version.record.stages[-1].code, **version.record.libraries}


def difference(workspace: Workspace, history: ModelHistory, old: Version, new: Version) -> Difference:
    """Return the photos, settings, policy and code by which the `new` version differs from the `old`."""
    before, after = (
        {s.sha256: s for s in samples_of(workspace, history.data_at(version.record.data_entry)) if not s.withdrawn}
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
