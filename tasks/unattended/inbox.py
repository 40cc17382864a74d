"""Watches `inbox/FAMILY/BATCH/`. Nothing in the inbox is ever moved or deleted."""

import os
import time
from pathlib import Path

from pydantic import BaseModel, Field

from tasks.errors import DataError, UsageError
from tasks.families import family_named, family_names
from tasks.intake.ingest import ingest
from tasks.intake.report import DeliveryReport
from tasks.promotion.history import History
from tasks.promotion.records import Scheduling
from tasks.settings.params import load_params
from tasks.store import value_digest, write_whole
from tasks.unattended.schedule import Notice
from tasks.workspace import Workspace

STILL_COPYING = (".part", ".partial", ".filepart", ".crdownload")


class Seen(BaseModel):
    fingerprint: str
    outcome: str


class Memory(BaseModel):
    deliveries: dict[str, Seen] = Field(default_factory=dict)
    attempted: dict[str, int] = Field(default_factory=dict)
    """For each family, the ledger entry of the data that the watch last retrained on, whatever came of it."""

    @classmethod
    def of(cls, workspace: Workspace) -> "Memory":
        file = workspace.state / "inbox.json"
        return cls.model_validate_json(file.read_bytes()) if file.exists() else cls()

    def save(self, workspace: Workspace) -> None:
        write_whole(workspace.state / "inbox.json", self.model_dump_json().encode())


def _fingerprint(folder: Path, quiet: float) -> str | None:
    """Nothing while it is empty or still being copied. A copy keeps a file's time of writing, but not of change."""
    try:
        files = sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        facts = [path.lstat() for path in files]
    except FileNotFoundError:
        return None
    if not files or any(path.suffix in STILL_COPYING for path in files):
        return None
    if time.time() - max(fact.st_ctime for fact in (folder.stat(), *facts)) < quiet:
        return None
    return value_digest(
        [(str(p.relative_to(folder)), f.st_size, f.st_mtime_ns) for p, f in zip(files, facts, strict=True)]
    )


def ready_deliveries(workspace: Workspace, quiet: float) -> dict[str, str]:
    """The fingerprints of those that have finished copying and are new or changed, by FAMILY/BATCH."""
    seen, inbox = Memory.of(workspace).deliveries, workspace.root / "inbox"
    folders = {path.relative_to(inbox).as_posix(): path for path in sorted(inbox.glob("[!.]*/[!.]*")) if path.is_dir()}
    prints = {name: _fingerprint(path, quiet) for name, path in folders.items()}
    return {name: now for name, now in prints.items() if now and (name not in seen or seen[name].fingerprint != now)}


def _outcome(report: DeliveryReport) -> str:
    unlabelled = sum(outcome.failures for outcome in report.expectations if outcome.name == "labelled")
    return "ingested" if not report.refusal else "waits for labels" if 2 * unlabelled > len(report.files) else "refused"


def take_in(workspace: Workspace, name: str) -> tuple[DeliveryReport | None, Notice | None, str]:
    """Ingest one delivery. A notice is due only when its outcome is bad, and not what it was the last time."""
    # A mistake in the settings stops the run here, and is not blamed on the delivery.
    load_params(workspace.root)
    try:
        report = ingest(workspace, family_named(name.partition("/")[0]), workspace.root / "inbox" / name).report
        outcome, cause = _outcome(report), report.refusal
    except (UsageError, DataError) as error:
        report, outcome, cause = None, "refused", str(error)
    before = Memory.of(workspace).deliveries.get(name)
    due = outcome != "ingested" and (not before or before.outcome != outcome)
    subject = f"The delivery {name} {'was refused' if outcome == 'refused' else outcome}"
    return report, Notice(subject, f"{cause}. It is checked again when its files change.") if due else None, outcome


def remember(workspace: Workspace, name: str, fingerprint: str, outcome: str) -> None:
    memory = Memory.of(workspace)
    memory.deliveries[name] = Seen(fingerprint=fingerprint, outcome=outcome)
    memory.save(workspace)


def due_families(workspace: Workspace, schedule: Scheduling) -> dict[str, int]:
    """Those with enough new samples since their last gated version or attempt, with their latest data entries."""
    history, attempted, due = History.of(workspace), Memory.of(workspace).attempted, {}
    for family in (history[name] for name in family_names()):
        gated = [version.model.data_entry for version in family.versions.values() if version.report]
        since = max([attempted.get(family.name, 0), *gated])
        if sum(entry.record.changed for entry in family.data if entry.number > since) >= schedule.enough:
            due[family.name] = family.data[-1].number
    return due


def note_attempt(workspace: Workspace, families: dict[str, int]) -> None:
    memory = Memory.of(workspace)
    memory.attempted |= families
    memory.save(workspace)
