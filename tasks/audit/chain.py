"""Replays a ledger, checking its hashes, its signatures, and that each decision was one that could be made."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from tasks.core.errors import LinewardenError
from tasks.ledger.chain import Entries, Entry, chain_faults, require_readable
from tasks.ledger.history import History
from tasks.ledger.records import Decision, Record, ReviewerChange
from tasks.promotion import signatures
from tasks.promotion.reviewers import required_keys


class Audit(BaseModel):
    verdict: str = "consistent"
    head: str | None
    checked: dict[str, int]
    faults: list[str]
    notes: list[str]


def _decision_faults(history: History, model_name: str, actor: str, decision: Decision) -> Iterator[str]:
    """An approval that Linewarden would have refused was written by something else."""
    if decision.action == "rollback" and decision.version and decision.version not in history[model_name].former:
        yield "rolls back to a version that was no former champion"
    if decision.action != "approve":
        return
    version = history[model_name].versions.get(decision.version or 0)
    if version is None or decision.version != history[model_name].challenger:
        yield "approves a version that was not the challenger"
    elif (decision.gate_report, decision.model_sha256) != (version.gates[-1].hash, version.record.model_sha256):
        yield "names another gate report or model than its version had"
    elif actor in version.barred and not decision.self_approved:
        yield f"is an approval by {actor}, an author, and is not marked self-approved"
    elif not decision.awaits_more:
        approvers = {actor, *(entry.actor for entry in version.counted(history.keys))}
        if len(approvers) < version.gates[-1].record.policy["approvals"]:
            yield "promotes a version with fewer approvals than its policy asked for"


def _fold(entries: Entries, faults: list[str], notes: list[str]) -> History:
    sound: list[Entry[Record]] = []
    history = History(sound)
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
            sound.append(entry)
        except ValidationError, LookupError, AssertionError, LinewardenError:
            faults.append(f"Ledger entry {entry.number} makes no sense after those before it.")
    return history


def replay(entries: Entries, head: str | None) -> tuple[History, Audit]:
    """`head` is the hash of an entry, perhaps after its number, that the auditor got another way."""
    faults = chain_faults(entries, None)
    notes = list[str]()
    if not faults:
        # An entry that cannot be parsed at all is reported below.
        with suppress(ValidationError):
            require_readable(entries)
    if head and head.split()[-1] not in {entry.hash for entry in entries}:
        faults.append(f"No entry has the hash that --head gives ({head}).")
    history = _fold(entries, faults, notes)
    if not history.keys:
        notes.append("No key is enrolled, so the names in the ledger are self-asserted.")
    last = entries[-1].head if entries else None
    return history, Audit(head=last, checked={"ledger entries": len(entries)}, faults=faults, notes=notes)
