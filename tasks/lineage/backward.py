"""Traces a version back to the data, code, gates and people behind it."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from tasks.core.errors import UsageError
from tasks.core.workspace import Workspace
from tasks.datasets.report import ExpectationResult
from tasks.ledger.chain import Entry
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import DataChange, Decision, GateReport, ModelUse, Registration, SuiteRun, suite_files


class Act(BaseModel):
    """Who wrote a ledger entry, and when."""

    entry: int
    time: str
    actor: str
    signed: bool


class DataEvent(Act):
    """A change of data, with what its delivery's report said."""

    action: str
    summary: str
    batch: str | None
    reason: str | None
    quarantined: dict[str, str | None]
    drift: list[str]
    suite_run: SuiteRun | None
    expectations: list[ExpectationResult]


class GateEvent(Act, GateReport):
    """A gate report, with who made it and when."""


class DecisionEvent(Act, Decision):
    """A decision, with who made it and when."""


class Usage(Act):
    """An inspection or an export."""

    action: str
    name: str


class Lineage(Registration):
    """All that is recorded of one version."""

    family: str
    state: str
    registered: Act
    manifest_sha256: str
    photos: dict[str, int]
    data: list[DataEvent]
    gates: list[GateEvent]
    decisions: list[DecisionEvent]
    approved_by: str | None
    """All approvers, where there were several."""
    self_approved: bool


def _act(entry: Entry[Any]) -> dict[str, Any]:
    return {"entry": entry.number, "time": entry.time, "actor": entry.actor, "signed": bool(entry.signature)}


def _data_event(workspace: Workspace, entry: Entry[DataChange]) -> DataEvent:
    report = json.loads(workspace.store.get(entry.record.report)) if entry.record.report else {}
    quarantined = {file["path"]: file["reason"] for file in report.get("files", []) if file["status"] == "quarantined"}
    listed = {key: report.get(key, []) for key in ("drift", "expectations")}
    return DataEvent(**_act(entry), **dict(entry.record), quarantined=quarantined, **listed)


def lineage(workspace: Workspace, history: ModelHistory, version: Version) -> Lineage:
    """Return a version's lineage. Its data is shown up to the version that it was trained on."""
    data = history.data_at(version.record.data_entry)
    return Lineage(
        **dict(version.record.model_copy(update={"authors": tuple(version.authors)})),
        family=history.name,
        state=version.state,
        registered=Act(**_act(version.registration)),
        manifest_sha256=data.manifest,
        photos=data.counts,
        data=[_data_event(workspace, entry) for entry in history.data if entry.number <= version.record.data_entry],
        gates=[GateEvent(**_act(entry), **dict(entry.record)) for entry in version.gates],
        decisions=[DecisionEvent(**_act(entry), **dict(entry.record)) for entry in version.decisions],
        approved_by=", ".join(entry.actor for entry in version.approvals) or None,
        self_approved=version.self_approved,
    )


def suite_file(workspace: Workspace, name: str) -> bytes:
    """Return a stored suite or result by its digest. One that no validation in the ledger has raises UsageError."""
    history = History.of(workspace)
    records = [entry.record for entry in history.entries if isinstance(entry.record, DataChange | Registration)]
    if not any(name in suite_files(record) for record in records):
        raise UsageError(f"No validation in the ledger has the digest {name}.")
    return workspace.store.get(name)


def usages(history: History, model_name: str, number: int | None) -> list[Usage]:
    """Return the inspections and exports that were made with a version. With no number there are none."""
    made = (entry for entry in history.recorded(ModelUse) if number and entry.record.models.get(model_name) == number)
    return [Usage(**_act(entry), action=entry.record.action, name=entry.record.name) for entry in made]


def moment(text: str) -> tuple[datetime, bool]:
    """Return a time in ISO form, and whether it was taken as local because it named no zone."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError as error:
        raise UsageError(f"--at {text!r} is not a time such as 2027-03-01 or 2027-03-01T14:30+08:00.") from error
    return time.astimezone() if time.tzinfo is None else time, time.tzinfo is None


def champion_at(history: History, model_name: str, time: datetime) -> int | None:
    """Return the version that was the champion at a time, or None."""
    later = (index for index, entry in enumerate(history.entries) if datetime.fromisoformat(entry.time) > time)
    return History(history.entries[: next(later, None)])[model_name].champion


def model_behind(history: History, finding: str) -> tuple[str, int]:
    """Return the model and version whose digest a line of a report names, or raise UsageError."""
    for model_history in history.models.values():
        for number, version in model_history.versions.items():
            if version.record.model_sha256 in finding:
                return model_history.name, number
    raise UsageError("That line names no model of this workspace. Give the whole line, with its model_sha256.")
