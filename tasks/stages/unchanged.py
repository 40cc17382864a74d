"""Remembers what a family's last whole retrain saw, so that one with nothing new loads neither DVC nor a manifest."""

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


def _fingerprint(workspace: Workspace, family: Family) -> str:
    """A photo that is added, renamed or removed changes its folder's times, so no photo needs a look."""
    data, root = workspace.data(family.name), workspace.root
    watched = [data, *data.glob("*"), *data.glob("batches/*"), *(root / "stages" / family.name).rglob("*")]
    facts = [(str(path), (stat := path.stat()).st_size, stat.st_ctime_ns) for path in sorted(watched) if path.exists()]
    files = [file_digest(root / n) for n in (PARAMS, GRAPH, RUN, TUNED, PLAN, LOCK, POINTER) if (root / n).exists()]
    return value_digest([facts, files, handling_digest(family), History.of(workspace)[family.name].data[-1].hash])


def remember(workspace: Workspace, family: Family, number: int, stages: list[str]) -> None:
    outcome = Outcome(fingerprint=_fingerprint(workspace, family), version=number, stages=stages)
    write_whole(_file(workspace, family), outcome.model_dump_json().encode())


def standing_outcome(workspace: Workspace, family: Family) -> tuple[int, list[StageRun]] | None:
    """The version and the stages that a retrain would end with, if nothing has changed since the last."""
    if not _file(workspace, family).exists():
        return None
    outcome = Outcome.model_validate_json(_file(workspace, family).read_bytes())
    if outcome.fingerprint != _fingerprint(workspace, family):
        return None
    say(f"{family.name}: all stages are up to date")
    return outcome.version, [StageRun(name, cached=True, seconds=0.0) for name in outcome.stages]
