"""Retires a single host's workspace as its records move onto a team's servers, so that the ledger does not fork."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tasks.core.errors import Refused
from tasks.core.progress import say, warn
from tasks.core.store import write_whole
from tasks.core.workspace import MOVED, TEAM, Workspace
from tasks.ledger.chain import Ledger
from tasks.settings.team import Servers
from tasks.versioning.backend import local_workspace


def retire(workspace: Workspace, place: str) -> None:
    """Make a workspace refuse to record anything or run a model. `place` says where its records went."""
    write_whole(workspace.state / MOVED, place.encode())


def _heads(workspace: Workspace) -> list[str]:
    return [entry.head for entry in Ledger(workspace).unchecked()] or ["none"]


def _original(stamp: Mapping[str, Any]) -> Workspace | None:
    """The workspace that a backup was made of, if it is on this host."""
    if not stamp.get("workspace") or not Path(stamp["workspace"], ".linewarden").is_dir():
        return None
    workspace = local_workspace(Path(stamp["workspace"]), "")
    return (
        workspace
        if not (workspace.root / TEAM).exists() and stamp["ledger_head"] in ("none", *_heads(workspace))
        else None
    )


@contextmanager
def retiring(stamp: Mapping[str, Any], team: Servers | None) -> Iterator[None]:
    """Wraps the restoring of a backup with this stamp. Without a `team` it does nothing.

    It raises Refused if the original has recorded more since the backup. If the move fails, the original goes on.
    """
    original = _original(stamp) if team else None
    if not team or not original:
        yield
        if team:
            warn("The old workspace is not on this host. If it still exists, run `linewarden retire` in it.")
        return
    marker = original.state / MOVED
    was_retired = marker.exists()
    # First, so that no decision slips in between the check and the move.
    retire(original, f"the team at {team.git}")
    try:
        if _heads(original)[-1] != stamp["ledger_head"]:
            raise Refused(
                f"{original.root} has recorded more since this backup, which would be lost. Back it up again."
            )
        yield
    except BaseException:
        if not was_retired:
            marker.unlink()
        raise
    say(f"{original.root} is retired: it takes no more data or decisions.")
