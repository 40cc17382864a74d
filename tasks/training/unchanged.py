"""Remembers what a model's last whole retrain saw, so that one with nothing new loads neither DVC nor a manifest."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from models.folders import file_digest
from tasks.core.progress import say
from tasks.core.store import value_digest, write_whole
from tasks.core.workspace import GRAPH, LOCK, PARAMS, PLAN, POINTER, RUN, SCORES, TUNED, Workspace
from tasks.ledger.history import History
from tasks.settings.code import handling_digest
from tasks.settings.models import Model
from tasks.settings.suites import dataset_suite, in_force
from tasks.training.stages import StageRun


class LastRetrain(BaseModel):
    fingerprint: str
    version: int
    stages: list[str]


def _file(workspace: Workspace, model: Model) -> Path:
    return workspace.state / "unchanged" / f"{model.name}.json"


def _facts(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    stats = {str(path): path.stat() for path in sorted(paths) if path.exists()}
    return [(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats.items()]


def inputs_digest(workspace: Workspace, model: Model) -> str:
    """Return a digest of what a person may change while a retrain runs.

    Take it before the retrain reads that. A photo that is added, renamed or removed changes its folder's times, so no
    photo needs a look.
    """
    data = workspace.data(model.name)
    facts = _facts([data, *data.glob("*"), *data.glob("batches/*")])
    suite = in_force(workspace.root, dataset_suite(model))
    return value_digest([facts, file_digest(workspace.root / PARAMS), suite.content])


def _fingerprint(workspace: Workspace, model: Model, inputs: str) -> str:
    root = workspace.root
    entry = History.of(workspace)[model.name].data[-1]
    files = [file_digest(root / name) for name in (GRAPH, RUN, TUNED, PLAN, LOCK, POINTER) if (root / name).exists()]
    made = _facts([*(root / "stages" / model.name).rglob("*"), *(root / SCORES).glob(f"{model.name}-*")])
    return value_digest([inputs, made, files, handling_digest(model.family), entry.hash])


def remember(workspace: Workspace, model: Model, inputs: str, number: int, stages: list[str]) -> None:
    """Record a finished retrain. `inputs` is what `inputs_digest` gave when it began."""
    outcome = LastRetrain(fingerprint=_fingerprint(workspace, model, inputs), version=number, stages=stages)
    write_whole(_file(workspace, model), outcome.model_dump_json().encode())


def cached_result(workspace: Workspace, model: Model) -> tuple[int, list[StageRun]] | None:
    """Return the version and the stages that a retrain would end with, or None if anything changed since the last."""
    if not _file(workspace, model).exists():
        return None
    outcome = LastRetrain.model_validate_json(_file(workspace, model).read_bytes())
    if outcome.fingerprint != _fingerprint(workspace, model, inputs_digest(workspace, model)):
        return None
    say(f"{model.name}: all stages are up to date")
    return outcome.version, [StageRun(name, cached=True, seconds=0.0) for name in outcome.stages]
