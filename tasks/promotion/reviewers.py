"""Who may decide. Once a key is enrolled, decisions and changes to the reviewers must be signed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from tasks.core.errors import Refused, UsageError, unknown
from tasks.core.workspace import Workspace
from tasks.ledger.chain import Entries, Entry, Ledger
from tasks.ledger.history import History
from tasks.ledger.records import Record, ReviewerChange
from tasks.promotion import signatures


def required_keys(history: History, actor: str, record: Record | None = None) -> Sequence[str] | None:
    """Return the keys of which one must sign for this actor, or None where no signature is needed.

    A recovery is signed by the key that it enrols, since the others are lost.
    """
    if isinstance(record, ReviewerChange) and record.action == "recover" and record.key:
        return [record.key]
    return history.keys.get(actor, []) if history.keys else None


def signer(
    workspace: Workspace, key_file: Path | None, record: Record | None = None
) -> Callable[[Entries, bytes], str]:
    def sign(entries: Entries, message: bytes) -> str:
        keys = required_keys(History(entries), workspace.actor, record)
        return "" if keys is None else signatures.sign(workspace, message, keys, key_file)

    return sign


def change_reviewers(
    workspace: Workspace,
    action: Literal["add", "remove", "recover"],
    reviewer: str,
    public_key: Path | None,
    reason: str,
    key_file: Path | None,
) -> Entry[ReviewerChange]:
    """Record that a key is added, a reviewer removed, or all keys replaced by a new one.

    A key that stands for someone else, or removing the last reviewer, raises Refused.
    """
    key = signatures.read_public_key(public_key) if public_key else None
    change = ReviewerChange(action=action, reviewer=reviewer.strip().casefold(), key=key, reason=reason.strip())
    if not change.reviewer or (action != "add" and not change.reason):
        raise UsageError("Name the reviewer by their git e-mail address, and give a reason.")

    def decide(entries: Entries) -> ReviewerChange:
        keys = History(entries).keys
        owner = next((name for name in keys if key in keys[name]), None)
        if action == "add" and owner:
            raise Refused(f"That key is already enrolled for {owner}. One key cannot stand for two people.")
        if action == "remove" and change.reviewer not in keys:
            raise UsageError(unknown("reviewer", change.reviewer, keys))
        if action == "remove" and len(keys) == 1:
            raise Refused("The last reviewer cannot be removed, as that would end signing. Add another first.")
        if action == "recover" and not keys:
            raise UsageError("No key is enrolled, so there is nothing to recover from. Use `reviewers add`.")
        return change

    ledger = Ledger(workspace)
    entry = ledger.append("", decide, signer(workspace, key_file, change))
    ledger.commit_head(f"Reviewers: {action} {change.reviewer}")
    return entry
