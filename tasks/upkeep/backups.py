"""Backups, and new workspaces from them: on one host, or on a team's servers."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tasks.errors import UsageError
from tasks.intake.checkout import check_out
from tasks.progress import each
from tasks.promotion.ledger import Ledger
from tasks.store import aside
from tasks.team.settings import Servers, load_team
from tasks.upkeep.founding import found
from tasks.versioning.cache import CACHE
from tasks.versioning.git import Git
from tasks.workspace import DATABASES, DEPLOYMENTS, GATES, PARAMS, POINTER, SHARED_STATE, TEAM, Workspace

FORMAT = 1
STAMP = "backup.json"
HISTORY = "history.bundle"
FOLDERS = (".linewarden/store", ".linewarden/artifacts", ".linewarden/previews", CACHE)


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


def _copy_databases(workspace: Workspace, target: Path) -> None:
    with workspace.lock("mlflow"):
        for name in (name for name in DATABASES if (workspace.state / name).exists()):
            live, copy = (sqlite3.connect(root / ".linewarden" / name) for root in (workspace.root, target))
            with closing(live), closing(copy):
                live.backup(copy)


def _copy_servers(workspace: Workspace, target: Workspace) -> None:
    """A team's backup has the form of a single host's, so either restores to both."""
    from tasks.team.moving import copy_records
    from tasks.team.shelf import RemoteShelf

    copy_records(workspace, target)
    shelf = RemoteShelf(workspace.root, target.root)
    folders = [
        *(target.state / name for name in SHARED_STATE),
        *(target.root / CACHE / name for name in ("files", "runs")),
    ]
    shelf.fetch(file for folder in folders for file in shelf.listed(folder))


def backup(workspace: Workspace, target: Path) -> str:
    """Safe during a retrain: each part is copied before the parts that it refers to. Returns the ledger's head."""
    target = _new_folder(target)
    unfinished = aside(target)
    (unfinished / ".linewarden").mkdir(parents=True)
    try:
        workspace.pull()
        with workspace.lock("git"):
            workspace.git.bundle(unfinished / HISTORY)
        if workspace.team:
            _copy_servers(workspace, Workspace(unfinished, workspace.actor))
        else:
            _copy_databases(workspace, unfinished)
        _copy("Backing up", _tree(workspace.root, unfinished, (PARAMS, GATES, *(() if workspace.team else FOLDERS))))
        entries = Ledger(Workspace(unfinished, workspace.actor)).entries()
        head = f"{entries[-1].number} {entries[-1].hash}" if entries else "none"
        (unfinished / STAMP).write_text(json.dumps({"format": FORMAT, "ledger_head": head}))
        unfinished.replace(target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    return head


def restore(source: Path, target: Path, servers: Path | None = None) -> Workspace:
    """Onto this host alone, or onto the team's servers that the file `servers` names."""
    if not (source / STAMP).is_file() or json.loads((source / STAMP).read_bytes())["format"] > FORMAT:
        raise UsageError(f"{source} is not a backup that this Linewarden can read.")
    with _building(target, servers) as root:
        Git(root).clone(source.resolve() / HISTORY)
        _copy("Restoring", _tree(source, root, (PARAMS, GATES, ".linewarden", CACHE)))
        if was_team := (root / TEAM).exists():
            # A restored copy never touches the team that it came from.
            Git(root).remove([TEAM, DEPLOYMENTS], "Leave the team's servers", Git(root).identity())
        workspace = Workspace.open(root)
        # The ledger says which version of the data stands: git may have been copied just before an ingest ended.
        check_out(workspace)
        Ledger(workspace).commit_head("Restore from a backup", POINTER)
        if not servers:
            from tasks.registry.mirror import mirror

            # A team's backup has its runs but no registry, so building that is no repair.
            mirror(workspace, since=1 if was_team else None)
    return Workspace.open(root)


def found_team(target: Path, servers: Path) -> Workspace:
    with _building(target, servers) as root:
        found(root)
    return Workspace.open(root)


@contextmanager
def _building(target: Path, servers: Path | None) -> Iterator[Path]:
    """An empty folder to build a workspace in, which then moves onto the servers. After a failure it is empty again."""
    team, root = load_team(servers, Servers) if servers else None, _new_folder(target)
    root.mkdir(parents=True, exist_ok=True)
    try:
        yield root
        if team:
            from tasks.team.moving import move_to_team

            move_to_team(Workspace.open(root), team)
    except BaseException:
        for made in root.iterdir():
            shutil.rmtree(made) if made.is_dir() else made.unlink()
        raise
