"""Checks a workspace against its ledger. It reports, and never mends."""

from collections.abc import Callable, Iterator

from pydantic import BaseModel, ValidationError

from models.folders import file_digest
from tasks.errors import LinewardenError, Refused
from tasks.intake.data_set import files_of, samples_of
from tasks.intake.manifest import MANIFEST
from tasks.progress import each
from tasks.promotion import signatures
from tasks.promotion.history import FamilyHistory, History
from tasks.promotion.ledger import Entries, Ledger, chain_faults
from tasks.promotion.records import Decision, ReviewerChange
from tasks.promotion.reviewers import required_keys
from tasks.workspace import HEAD, Workspace


class Audit(BaseModel):
    head: str | None
    checked: dict[str, int]
    faults: list[str]
    notes: list[str]


def _head_faults(workspace: Workspace, entries: Entries, given: str | None) -> Iterator[str]:
    """Every head that was ever committed must be in the chain, so that winding the file back hides nothing."""
    known = {f"{entry.number} {entry.hash}" for entry in entries}
    for head in sorted(set(workspace.git.lines_ever_added(HEAD)) - known):
        yield f"Git's history of {HEAD} names entry {head.split()[0]}, which the ledger lacks or holds in another form."
    if given and given.split()[-1] not in {entry.hash for entry in entries}:
        yield f"No entry has the hash that --head gives ({given})."


def _decision_faults(history: History, family: str, actor: str, decision: Decision) -> Iterator[str]:
    """An approval that Linewarden would have refused was written by something else."""
    if decision.action == "rollback" and decision.version and decision.version not in history[family].former:
        yield "rolls back to a version that was no former champion"
    if decision.action != "approve":
        return
    version = history[family].versions.get(decision.version or 0)
    if version is None or decision.version != history[family].challenger:
        yield "approves a version that was not the challenger"
    elif (decision.gate_report, decision.model_sha256) != (version.gates[-1].hash, version.model.model_sha256):
        yield "names another gate report or model than its version had"
    elif actor in version.authors and not decision.self_approved:
        yield f"is an approval by {actor}, an author, and is not marked self-approved"


def _replay(entries: Entries, faults: list[str], notes: list[str]) -> History:
    history = History([])
    for entry in entries:
        try:
            record = entry.record
            if isinstance(record, Decision | ReviewerChange):
                keys = required_keys(history, entry.actor, record)
                if keys is not None and not signatures.is_signed(
                    entry.signed_message(entries[0]), entry.signature, keys
                ):
                    faults.append(
                        f"Ledger entry {entry.number} ({record.action}) is not signed by a key of {entry.actor}."
                    )
                if record.action == "recover":
                    notes.append(
                        f"In entry {entry.number}, {entry.actor} replaced all reviewers' keys: {record.reason}"
                    )
            if isinstance(record, Decision):
                found = _decision_faults(history, entry.family, entry.actor, record)
                faults += [f"Ledger entry {entry.number} {fault}." for fault in found]
                if record.self_approved:
                    notes.append(f"{entry.family} {record.version} is self-approved.")
            history.add(entry)
        except (ValidationError, LookupError, AssertionError, LinewardenError):
            faults.append(f"Ledger entry {entry.number} makes no sense after those before it.")
    return history


def _refusal(what: str, check: Callable[[str], object], name: str) -> Iterator[str]:
    try:
        check(name)
    except Refused as error:
        yield f"{what}: {error}"


def _stored_faults(workspace: Workspace, history: FamilyHistory) -> Iterator[str]:
    for entry in history.data:
        for name in filter(None, (entry.record.manifest, entry.record.positions, entry.record.report)):
            yield from _refusal(f"The {history.name} data of entry {entry.number}", workspace.store.get, name)
    for number, version in history.versions.items():
        yield from _refusal(f"{history.name} {number}", workspace.store.model, version.model.model_sha256)
        for gate in version.gates:
            yield from _refusal(f"The scores of {history.name} {number}", workspace.store.get, gate.record.rows)


def _photo_faults(workspace: Workspace, history: FamilyHistory) -> tuple[int, list[str]]:
    """Hashes the bytes itself: DVC misses an edit that keeps a file's size and time."""
    data, folder = history.data[-1].record, workspace.data(history.name)
    samples = samples_of(workspace, data)
    files = files_of(samples) | {MANIFEST: data.manifest}
    sources = {name: f" ({sample.source})" for sample in samples for name in sample.files.values()}

    def fault(name: str) -> str | None:
        path = folder / name
        state = "is missing" if not path.is_file() else "was altered" if file_digest(path) != files[name] else None
        return state and f"{path.relative_to(workspace.root)}{sources.get(name, '')} {state}."

    return len(files) - 1, list(filter(None, each(f"{history.name}: hashing photos", fault, list(files))))


def verify(workspace: Workspace, head: str | None = None) -> Audit:
    entries = Ledger(workspace).unchecked()
    faults = [*chain_faults(entries, None), *_head_faults(workspace, entries, head)]
    notes: list[str] = []
    history, photos = _replay(entries, faults, notes), 0
    for family in history.families.values():
        stored = list(_stored_faults(workspace, family))
        faults += stored
        if family.data and not any(f"entry {family.data[-1].number}:" in fault for fault in stored):
            count, found = _photo_faults(workspace, family)
            photos, faults = photos + count, faults + found

    from tasks.registry.mirror import mirror_faults

    faults += mirror_faults(workspace, history)
    if not history.keys:
        notes.append("No key is enrolled, so the names in the ledger are self-asserted.")
    models = sum(len(family.versions) for family in history.families.values())
    return Audit(
        head=f"{entries[-1].number} {entries[-1].hash}" if entries else None,
        checked={"ledger entries": len(entries), "models": models, "photos": photos},
        faults=faults,
        notes=notes,
    )
