"""Watches `inbox/FAMILY/BATCH/`. Nothing in the inbox is ever moved or deleted."""

import os
import time
from pathlib import Path

from pydantic import BaseModel, Field

from tasks.core.errors import DataError, SuiteError, UsageError
from tasks.core.store import value_digest, write_whole
from tasks.core.workspace import Workspace
from tasks.datasets.ingest import ingest
from tasks.datasets.report import DeliveryReport
from tasks.intake.delivery import ReadError, utf8_name
from tasks.ledger.history import History
from tasks.ledger.records import Scheduling
from tasks.operations.scheduling.schedule import Notice
from tasks.settings.models import model_named, model_names
from tasks.settings.params import load_params

STILL_COPYING = (".part", ".partial", ".filepart", ".crdownload")
UNREADABLE = "cannot be read"


class LastCheck(BaseModel):
    """What the watch last made of a delivery."""

    fingerprint: str
    outcome: str


class Memory(BaseModel):
    """What the watch keeps between runs."""

    deliveries: dict[str, LastCheck] = Field(default_factory=dict)
    attempted: dict[str, int] = Field(default_factory=dict)
    """For each family, the ledger entry of the data that the watch last retrained on, whatever came of it."""

    @classmethod
    def of(cls, workspace: Workspace) -> Memory:
        file = workspace.state / "inbox.json"
        return cls.model_validate_json(file.read_bytes()) if file.exists() else cls()

    def save(self, workspace: Workspace) -> None:
        write_whole(workspace.state / "inbox.json", self.model_dump_json().encode())


def _fingerprint(folder: Path, quiet: float) -> str | None:
    """Nothing while it is empty or still being copied. A copy keeps a file's time of writing, but not of change.

    What cannot be read is a part of it, so the delivery counts as changed once that is mended.
    """
    errors: list[OSError] = []
    files = sorted(Path(parent, name) for parent, _, names in os.walk(folder, onerror=errors.append) for name in names)
    facts = {}
    for path in (folder, *files):
        try:
            facts[path] = path.stat() if path == folder else path.lstat()
        except OSError as error:
            errors.append(error)
    if any(isinstance(error, FileNotFoundError) for error in errors):
        return None
    if not (files or errors) or any(path.suffix in STILL_COPYING for path in files):
        return None
    if time.time() - max((fact.st_ctime for fact in facts.values()), default=0) < quiet:
        return None
    facts.pop(folder, None)
    listing = [(str(path.relative_to(folder)), fact.st_size, fact.st_mtime_ns) for path, fact in facts.items()]
    closed = [str(path) for path in facts if not path.is_symlink() and not os.access(path, os.R_OK)]
    return value_digest([*listing, *closed, *sorted(map(str, errors))])


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if not entry.name.startswith(".") and entry.is_dir())


def _deliveries(workspace: Workspace) -> dict[str, Path]:
    """By FAMILY/BATCH, with bytes that are not UTF-8 as escapes."""
    inbox = workspace.root / "inbox"
    if not os.path.lexists(inbox):
        return {}
    folders = []
    for folder in _subfolders(inbox):
        # An inbox that is a disk of its own has a lost+found, which only root can read.
        if folder.name != "lost+found":
            folders += _subfolders(folder)
    return {utf8_name(path.relative_to(inbox).as_posix()): path for path in folders}


def ready_deliveries(workspace: Workspace, quiet: float) -> dict[str, str]:
    """Return the fingerprints of deliveries that have finished copying and are due for a look, by FAMILY/BATCH.

    Those are the new, the changed, and those that could not be read the last time. An inbox or a model's folder that
    cannot be listed, such as a link to a share that is gone, raises `OSError`: it is not an empty one.
    """
    remembered = Memory.of(workspace).deliveries
    settled = {name: last.fingerprint for name, last in remembered.items() if last.outcome != UNREADABLE}
    prints = {name: _fingerprint(path, quiet) for name, path in _deliveries(workspace).items()}
    return {name: now for name, now in prints.items() if now and settled.get(name) != now}


def _outcome(report: DeliveryReport) -> str:
    unlabelled = sum(outcome.failures for outcome in report.expectations if outcome.name == "labelled")
    return "ingested" if not report.refusal else "waits for labels" if 2 * unlabelled > len(report.files) else "refused"


def take_in(workspace: Workspace, name: str) -> tuple[DeliveryReport | None, Notice | None, str]:
    """Ingest one delivery. A notice is due only when its outcome is bad, and not what it was the last time."""
    # A mistake in the settings or a suite stops the run, and is not blamed on the delivery.
    load_params(workspace.root)
    folder = workspace.root / "inbox" / name
    report = None
    try:
        if "\\x" in name and not folder.exists():
            raise UsageError("Its folder's name is not UTF-8, so rename it")
        report = ingest(workspace, model_named(name.partition("/")[0]), folder).report
        outcome = _outcome(report)
        cause = report.refusal
    except SuiteError:
        raise
    except (UsageError, DataError) as error:
        outcome = "refused"
        cause = str(error)
    except ReadError as error:
        outcome = UNREADABLE
        cause = str(error).rstrip(".")
    except OSError as error:
        # One delivery that cannot be read must not hold up the others. A fault of the workspace stops the run.
        if not error.filename or not Path(error.filename).resolve().is_relative_to(folder.resolve()):
            raise
        outcome = UNREADABLE
        cause = f"{error.filename}: {error.strerror}"
    before = Memory.of(workspace).deliveries.get(name)
    due = outcome != "ingested" and (not before or before.outcome != outcome)
    subject = f"The delivery {name} {'was refused' if outcome == 'refused' else outcome}"
    again = "at each look" if outcome == UNREADABLE else "when its files change"
    return report, Notice(subject, f"{cause}. It is checked again {again}.") if due else None, outcome


def remember(workspace: Workspace, name: str, fingerprint: str, outcome: str) -> None:
    """Record a delivery's outcome, so that it is not looked at again until its files change."""
    memory = Memory.of(workspace)
    memory.deliveries[name] = LastCheck(fingerprint=fingerprint, outcome=outcome)
    memory.save(workspace)


def due_models(workspace: Workspace, schedule: Scheduling) -> dict[str, int]:
    """Return the models with enough new samples since their last gate or attempt, with their latest data entries."""
    history = History.of(workspace)
    attempted = Memory.of(workspace).attempted
    due = {}
    for model_history in (history[name] for name in model_names()):
        gated = [version.record.data_entry for version in model_history.versions.values() if version.report]
        since = max([attempted.get(model_history.name, 0), *gated])
        if sum(entry.record.changed for entry in model_history.data if entry.number > since) >= schedule.enough:
            due[model_history.name] = model_history.data[-1].number
    return due


def note_attempt(workspace: Workspace, families: dict[str, int]) -> None:
    """Record that these models were retrained on these data entries, whatever came of it."""
    memory = Memory.of(workspace)
    memory.attempted |= families
    memory.save(workspace)
