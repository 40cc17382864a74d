"""Opens a workspace. This is the one place that decides whether it is one host's or a team's."""

import os
import stat
from pathlib import Path

from tasks.core.errors import UsageError
from tasks.core.workspace import GATES, GRAPH, STATE, TEAM, Workspace
from tasks.versioning.backend import local_workspace
from tasks.versioning.git import Git
from tasks.versioning.protection import protect


def _share_with_group(root: Path) -> None:
    """In a folder that is set up for a group (setgid, and writable by it), what one person writes the next can too."""
    mode = root.stat().st_mode
    if mode & stat.S_ISGID and mode & stat.S_IWGRP:
        os.umask(os.umask(0o077) & ~stat.S_IRWXG)


def workspace_at(root: Path, actor: str) -> Workspace:
    """Return the workspace in this very folder. A `team.yaml` there makes it a team's; a faulty one is a UsageError."""
    if not (root / TEAM).exists():
        return local_workspace(root, actor)
    from tasks.operations.team.backend import TeamBackend

    return Workspace(root, actor, TeamBackend(root))


def find_workspace(start: Path, actor: str | None = None) -> Workspace | None:
    """Return the workspace that holds this folder, or None. Without `actor`, git says who is acting."""
    for folder in (start.resolve(), *start.resolve().parents):
        if (folder / STATE).is_dir() or all((folder / name).is_file() for name in (GRAPH, GATES)):
            _share_with_group(folder)
            protect(folder)
            return workspace_at(folder, Git(folder).identity() if actor is None else actor)
    return None


def open_workspace(start: Path, actor: str | None = None) -> Workspace:
    """Return the workspace that holds this folder, or raise UsageError."""
    workspace = find_workspace(start, actor)
    if not workspace:
        raise UsageError(f"{start.resolve()} is not in a workspace. Make one with `linewarden init DIR`, or use -C.")
    return workspace
