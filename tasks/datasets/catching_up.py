"""Brings a workspace up to date with its ledger, before it changes data or trains."""

from tasks.core.progress import warn
from tasks.core.workspace import POINTER, Workspace
from tasks.datasets.checkout import check_out
from tasks.datasets.erasure import follow_erasures
from tasks.datasets.expectations.project import complete_project
from tasks.datasets.rechecking import recheck
from tasks.datasets.versions import settle
from tasks.versioning.repository import pull_run_cache


def catch_up(workspace: Workspace) -> None:
    """Pull, finish what was cut off, check the ledger's data out, and apply pending checks and erasures.

    The caller holds the workspace's lock.
    """
    workspace.pull()
    settle(workspace)
    lost = check_out(workspace)
    if lost:
        warn(f"{len(lost)} photos, such as {lost[0]}, are lost. Ingest their delivery again, or withdraw them.")
    workspace.commit([POINTER], "Point at the data that the ledger names")
    complete_project(workspace)
    pull_run_cache(workspace)
    recheck(workspace)
    follow_erasures(workspace)
