"""Backups, and new workspaces from them: on one host, or on a team's servers."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tasks.core.documents import DocumentError, read_json
from tasks.core.errors import Refused, ServiceError, UsageError
from tasks.core.progress import each
from tasks.core.store import write_whole, writing_to
from tasks.core.workspace import DATABASES, DEPLOYMENTS, GATES, PARAMS, POINTER, SHARED_STATE, SUITES, TEAM, Workspace
from tasks.datasets.checkout import cached_copies, check_out, photos_of
from tasks.datasets.erasure import FOLLOWED
from tasks.datasets.versions import damaged
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History
from tasks.operations.creation import create_workspace
from tasks.operations.opening import open_workspace
from tasks.operations.retiring import retiring
from tasks.settings.team import Servers, load_team
from tasks.versioning.backend import local_workspace
from tasks.versioning.cache import CACHE
from tasks.versioning.git import Git

FORMAT = 1
STAMP = "backup.json"
HISTORY = "history.bundle"
FOLDERS = (".linewarden/store", ".linewarden/artifacts", ".linewarden/previews", CACHE)
MOUNT_POINT = "lost+found"
"""All that an empty disk holds."""


def _copy(label: str, files: dict[Path, Path]) -> None:
    def copy(target: Path) -> None:
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files[target], target)

    list(each(label, copy, list(files)))


def _files_in(path: Path) -> Iterator[Path]:
    """Without those that are still being written. Unlike `rglob`, it fails on a folder that it cannot read."""
    if path.is_dir():
        for child in path.iterdir():
            if not child.name.startswith("._") and child.name != ".git" and child.suffix != ".tmp":
                yield from _files_in(child)
    elif path.is_file():
        yield path


def _tree(source: Path, target: Path, names: tuple[str, ...]) -> dict[Path, Path]:
    return {target / path.relative_to(source): path for name in names for path in _files_in(source / name)}


@contextmanager
def _filling(path: Path) -> Iterator[Path]:
    """A new or empty folder, filled in place since it may be a mount point. After a failure it is as it was."""
    existed = path.exists()
    if existed and (not path.is_dir() or any(child.name != MOUNT_POINT for child in path.iterdir())):
        raise UsageError(f"{path} is not empty. Name a new folder.")
    folder = path.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    except BaseException:
        for made in (child for child in folder.iterdir() if child.name != MOUNT_POINT):
            shutil.rmtree(made) if made.is_dir() else made.unlink()
        if not existed:
            folder.rmdir()
        raise


def _copy_databases(workspace: Workspace, target: Workspace) -> None:
    with workspace.reading_lock("mlflow"):
        for name in (name for name in DATABASES if (workspace.state / name).exists()):
            try:
                with (
                    closing(sqlite3.connect(workspace.state / name, timeout=60)) as live,
                    closing(sqlite3.connect(target.state / name)) as copy,
                ):
                    live.backup(copy)
            except sqlite3.Error as error:
                raise ServiceError(
                    f"{workspace.state / name} cannot be copied to {target.state / name}: {error}"
                ) from error


def _copy_servers(workspace: Workspace, target: Workspace) -> None:
    """A team's backup has the form of a single host's, so either restores to both."""
    from tasks.operations.team.moving import copy_records

    copy_records(workspace, target)
    remote_store = workspace.backend.remote(target.root)
    folders = [
        *(target.state / name for name in SHARED_STATE),
        *(target.root / CACHE / name for name in ("files", "runs")),
    ]
    remote_store.fetch(file for folder in folders for file in remote_store.listed(folder))


def _add_uncached_photos(workspace: Workspace, copy: Workspace, history: History) -> list[Path]:
    """A photo that DVC's cache has lost is taken from `data/`. Returns those that neither has."""
    lost = []
    for model_history in (model_history for model_history in history.models.values() if model_history.data):
        folder = workspace.data(model_history.name)
        photos = photos_of(copy, model_history.data[-1].record)
        cached = cached_copies(copy, history, model_history.name, photos)
        uncached = {name: sha for name, sha in photos.items() if name not in cached or not cached[name].exists()}
        gone = damaged(folder, uncached)
        _copy("Backing up", {copy.data(model_history.name) / name: folder / name for name in uncached.keys() - gone})
        lost += [folder / name for name in gone]
    return lost


def _report_lost(done: str, lost: list[Path]) -> None:
    if lost:
        raise Refused(
            f"{done}, but without {len(lost)} photos that are lost, such as {lost[0]}. "
            "Ingest their delivery again, or withdraw them."
        )


def backup(workspace: Workspace, target: Path) -> str:
    """Copy the workspace into a new or empty folder, and return the ledger's head. It writes nothing else.

    It is safe during a retrain: each part is copied before the parts that it refers to, and the stamp goes last.
    A broken ledger is refused. If photos are lost, the backup is made without them, and Refused says so.
    """
    workspace.pull()
    Ledger(workspace).entries()
    with _filling(target) as folder:
        copy = local_workspace(folder, workspace.actor)
        with workspace.reading_lock("git"):
            Git(workspace.root).bundle(folder / HISTORY)
        if workspace.backend.is_shared:
            _copy_servers(workspace, copy)
        else:
            _copy("Backing up", _tree(workspace.root, folder, (f".linewarden/{FOLLOWED}",)))
            _copy_databases(workspace, copy)
        _copy(
            "Backing up",
            _tree(workspace.root, folder, (PARAMS, GATES, SUITES, *(() if workspace.backend.is_shared else FOLDERS))),
        )
        history = History.of(copy)
        lost = _add_uncached_photos(workspace, copy, history)
        head = history.entries[-1].head if history.entries else "none"
        stamp = {
            "format": FORMAT,
            "ledger_head": head,
            "workspace": None if workspace.backend.is_shared else str(workspace.root),
        }
        os.sync()
        write_whole(folder / STAMP, json.dumps(stamp).encode())
    _report_lost(f"The backup is in {target}", lost)
    return head


def _read_stamp(source: Path) -> dict[str, Any]:
    try:
        stamp = read_json(source / STAMP)
    except DocumentError as error:
        raise UsageError(f"{source} is not a backup, or not a finished one. {STAMP}: {error}.") from error
    if stamp["format"] > FORMAT:
        raise UsageError(f"{source} is a backup by a newer Linewarden. Upgrade to read it.")
    return stamp


def restore(source: Path, target: Path, servers: Path | None = None) -> Workspace:
    """Make a workspace from a backup: on this host alone, or on the team's servers that the file `servers` names.

    A move onto servers retires the workspace that the backup was made of.
    """
    stamp = _read_stamp(source)
    team = load_team(servers, Servers) if servers else None
    with retiring(stamp, team), _building(target, team) as root:
        Git(root).clone(source.resolve() / HISTORY)
        _copy("Restoring", _tree(source, root, (PARAMS, GATES, SUITES, ".linewarden", CACHE, "data")))
        was_team = (root / TEAM).exists()
        if was_team:
            # A restored copy never touches the team that it came from.
            Git(root).remove([TEAM, DEPLOYMENTS], "Leave the team's servers", Git(root).identity())
        workspace = open_workspace(root)
        # The ledger says which version of the data stands: git may have been copied just before an ingest ended.
        lost = check_out(workspace)
        Ledger(workspace).commit_head("Restore from a backup", POINTER)
        if not servers:
            from tasks.registry.mirror import mirror

            # A team's backup has its runs but no registry, so building that is no repair.
            mirror(workspace, since=1 if was_team else None)
    _report_lost(f"The workspace is restored in {target}", lost)
    return open_workspace(root)


def create_team_workspace(target: Path, servers: Path) -> Workspace:
    """Make a new workspace on the servers that the file `servers` names. After a failure `target` is empty."""
    with _building(target, load_team(servers, Servers)) as root:
        create_workspace(root)
    return open_workspace(root)


@contextmanager
def _building(target: Path, team: Servers | None) -> Iterator[Path]:
    """An empty folder to build a workspace in, which then moves onto the team's servers."""
    with _filling(target) as root:
        yield root
        if team:
            from tasks.operations.team.moving import move_to_team

            move_to_team(open_workspace(root), team)
