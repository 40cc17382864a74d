"""Remembers what a family's last whole retrain saw, so that one with nothing new loads neither DVC nor a manifest."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from models.folders import file_digest
from tasks.code import handling_digest
from tasks.family import Family
from tasks.progress import say
from tasks.promotion.history import History
from tasks.stages.running import StageRun
from tasks.store import value_digest, write_whole
from tasks.workspace import GRAPH, LOCK, PARAMS, PLAN, POINTER, RUN, TUNED, Workspace


class Outcome(BaseModel):
    fingerprint: str
    version: int
    stages: list[str]


def _file(workspace: Workspace, family: Family) -> Path:
    return workspace.state / "unchanged" / f"{family.name}.json"


def _facts(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(str(path), (stat := path.stat()).st_size, stat.st_ctime_ns) for path in sorted(paths) if path.exists()]


def given(workspace: Workspace, family: Family) -> str:
    """A digest of what a person may change while a retrain runs, so it is taken before the retrain reads it.

    A photo that is added, renamed or removed changes its folder's times, so no photo needs a look.
    """
    data = workspace.data(family.name)
    return value_digest(
        [_facts([data, *data.glob("*"), *data.glob("batches/*")]), file_digest(workspace.root / PARAMS)]
    )


def _fingerprint(workspace: Workspace, family: Family, seen: str) -> str:
    root, entry = workspace.root, History.of(workspace)[family.name].data[-1]
    files = [file_digest(root / name) for name in (GRAPH, RUN, TUNED, PLAN, LOCK, POINTER) if (root / name).exists()]
    made = _facts((root / "stages" / family.name).rglob("*"))
    return value_digest([seen, made, files, handling_digest(family), entry.hash])


def remember(workspace: Workspace, family: Family, seen: str, number: int, stages: list[str]) -> None:
    """`seen` is what `given` said when the retrain began."""
    outcome = Outcome(fingerprint=_fingerprint(workspace, family, seen), version=number, stages=stages)
    write_whole(_file(workspace, family), outcome.model_dump_json().encode())


def standing_outcome(workspace: Workspace, family: Family) -> tuple[int, list[StageRun]] | None:
    """The version and the stages that a retrain would end with, if nothing has changed since the last."""
    if not _file(workspace, family).exists():
        return None
    outcome = Outcome.model_validate_json(_file(workspace, family).read_bytes())
    if outcome.fingerprint != _fingerprint(workspace, family, given(workspace, family)):
        return None
    say(f"{family.name}: all stages are up to date")
    return outcome.version, [StageRun(name, cached=True, seconds=0.0) for name in outcome.stages]
