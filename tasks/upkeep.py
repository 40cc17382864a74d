"""Backup, restore, and freeing space."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tasks import versioning
from tasks.errors import UsageError
from tasks.git import Git
from tasks.progress import each
from tasks.promotion.history import History
from tasks.promotion.ledger import Ledger
from tasks.promotion.records import DataChange
from tasks.store import aside
from tasks.workspace import GATES, PARAMS, Workspace

FORMAT = 1
STAMP = "backup.json"
HISTORY = "history.bundle"
DATABASES = ("ledger.db", "mlflow.db", "optuna.db")
FOLDERS = (".linewarden/store", ".linewarden/artifacts", ".linewarden/previews", versioning.CACHE)
SCRATCH = ("checkpoints", "trials", "scores", "reports")


def _copy(label: str, files: dict[Path, Path]) -> None:
    def copy(target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(files[target], target)

    list(each(label, copy, list(files)))


def _tree(source: Path, target: Path, names: tuple[str, ...]) -> dict[Path, Path]:
    """Without the files that are still being written."""
    found = (path for name in names for path in ((source / name), *(source / name).rglob("*")) if path.is_file())
    whole = (path for path in found if "/._" not in path.relative_to(source).as_posix() and path.suffix != ".tmp")
    return {target / path.relative_to(source): path for path in whole}


def _new_folder(path: Path) -> Path:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} is not empty. Name a new folder.")
    return path.resolve()


def backup(workspace: Workspace, target: Path) -> str:
    """Safe during a retrain: each part is copied before the parts that it refers to. Returns the ledger's head."""
    target = _new_folder(target)
    unfinished = aside(target)
    (unfinished / ".linewarden").mkdir(parents=True)
    try:
        with workspace.lock("git"):
            workspace.git.bundle(unfinished / HISTORY)
        with workspace.lock("mlflow"):
            for name in (name for name in DATABASES if (workspace.state / name).exists()):
                live, copy = (sqlite3.connect(root / ".linewarden" / name) for root in (workspace.root, unfinished))
                with closing(live), closing(copy):
                    live.backup(copy)
        _copy("Backing up", _tree(workspace.root, unfinished, (PARAMS, GATES, *FOLDERS)))
        entries = Ledger(Workspace(unfinished, workspace.actor)).entries()
        head = f"{entries[-1].number} {entries[-1].hash}" if entries else "none"
        (unfinished / STAMP).write_text(json.dumps({"format": FORMAT, "ledger_head": head}))
        unfinished.replace(target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    return head


def restore(source: Path, target: Path) -> Workspace:
    if not (source / STAMP).is_file() or json.loads((source / STAMP).read_bytes())["format"] > FORMAT:
        raise UsageError(f"{source} is not a backup that this Linewarden can read.")
    target = _new_folder(target)
    target.mkdir(parents=True, exist_ok=True)
    Git(target).clone(source.resolve() / HISTORY)
    _copy("Restoring", _tree(source, target, (PARAMS, GATES, ".linewarden", versioning.CACHE)))
    workspace = Workspace.open(target)
    # The ledger says which version of the data stands: git may have been copied just before an ingest ended.
    if changes := History.of(workspace).recorded(DataChange):
        files = versioning.cached_files(workspace, changes[-1].record.data_version)
        _copy("Restoring photos", {target / "data" / name: cached for name, cached in files.items()})
        versioning.add_data(workspace)
        Ledger(workspace).commit_head("Restore from a backup", versioning.POINTER)

    from tasks.registry.mirror import mirror

    mirror(workspace)
    return workspace


def collect_garbage(workspace: Workspace) -> int:
    """Remove what can be made again: old packs, unregistered stages, checkpoints. No photo or model. Returns bytes."""
    with workspace.working():
        models = [v.model for family in History.of(workspace).families.values() for v in family.versions.values()]
        trained = [md5 for model in models for stage in model.stages for md5 in stage.outputs.values()]
        freed = versioning.drop_old_outputs(workspace, [md5 for md5 in trained if md5.endswith(".dir")])
        for folder in (workspace.state / name for name in SCRATCH):
            freed += sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            shutil.rmtree(folder, ignore_errors=True)
    return freed
