"""Brings a workspace to where its ledger stands, before it changes data or trains."""

from tasks.intake.checkout import check_out
from tasks.intake.data_set import settle
from tasks.intake.erasure import follow_erasures
from tasks.intake.rechecking import recheck
from tasks.progress import warn
from tasks.versioning import cache
from tasks.workspace import POINTER, Workspace


def catch_up(workspace: Workspace) -> None:
    """The caller holds the workspace's lock."""
    workspace.pull()
    settle(workspace)
    lost = check_out(workspace)
    if lost:
        warn(f"{len(lost)} photos, such as {lost[0]}, are lost. Ingest their delivery again, or withdraw them.")
    if not workspace.team:
        workspace.commit([POINTER], "Point at the data that the ledger names")
    cache.fetch_runs(workspace)
    recheck(workspace)
    follow_erasures(workspace)
