"""Brings a clone to where the ledger stands, before it changes data or trains."""

from tasks.intake.checkout import check_out
from tasks.intake.data_set import settle
from tasks.intake.erasure import erase_copies
from tasks.promotion.history import History
from tasks.promotion.records import DataChange
from tasks.store import write_whole
from tasks.versioning import cache
from tasks.workspace import Workspace

ERASED = "erased"
"""Holds the number of the last erasure that this clone has followed."""


def catch_up(workspace: Workspace) -> None:
    """The caller holds the workspace's lock."""
    workspace.pull()
    settle(workspace)
    if not workspace.team:
        return
    check_out(workspace)
    cache.fetch_runs(workspace)
    followed = workspace.state / ERASED
    last = int(followed.read_bytes()) if followed.exists() else 0
    for entry in History.of(workspace).recorded(DataChange):
        if entry.record.action == "erase" and entry.number > last:
            erase_copies(workspace, entry)
            write_whole(followed, b"%d" % entry.number)
