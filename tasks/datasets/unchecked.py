"""Tells which of a model's data was let in by checks that have since been mended."""

import json

from tasks.core.errors import Refused
from tasks.core.workspace import Workspace
from tasks.ledger.chain import Entry
from tasks.ledger.history import ModelHistory
from tasks.ledger.records import CHECKS, DataChange

MOST_LISTED = 200
"""The first revision of the checks quarantined only about so many files for each expectation."""


def unchecked_entries(history: ModelHistory) -> list[Entry[DataChange]]:
    """Return the changes of data since the last one that today's checks vouch for."""
    last = max((entry.number for entry in history.data if entry.record.checks >= CHECKS), default=0)
    return [entry for entry in history.data if entry.number > last]


def capped_expectations(workspace: Workspace, data: DataChange) -> set[str]:
    """The expectations that failed so often in an unchecked ingest that further bad files may have been accepted."""
    outcomes = json.loads(workspace.store.get(data.report))["expectations"] if data.report else []
    return {outcome["name"] for outcome in outcomes if outcome["failures"] >= MOST_LISTED}


def require_checked(workspace: Workspace, history: ModelHistory) -> None:
    """Raise Refused while a batch that may hold bad photos has not been checked again."""
    for entry in unchecked_entries(history):
        if capped_expectations(workspace, entry.record):
            raise Refused(
                f"The {history.name} batch {entry.record.batch} had over {MOST_LISTED} bad files of one kind, and an "
                f"earlier Linewarden let the rest in. `linewarden retrain {history.name}` takes them out."
            )
