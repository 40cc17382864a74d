"""Checks the ledger against what the workspace's git history recorded of it."""

from collections.abc import Iterator

from pydantic import ValidationError

from tasks.audit.chain import Audit
from tasks.core.documents import DocumentError, parse_yaml, read_text
from tasks.core.workspace import GATES, HEAD, Workspace
from tasks.ledger.chain import Entry
from tasks.ledger.history import History
from tasks.ledger.records import Decision
from tasks.settings.policy import Approval
from tasks.versioning.git import Git


def _head_faults(heads: dict[str, str], history: History) -> Iterator[str]:
    """Every head that was ever committed must be in the chain, so that winding the file back hides nothing."""
    known = {entry.head for entry in history.entries}
    for head in sorted(heads.keys() - known):
        number = head.partition(" ")[0]
        yield f"Git's history of {HEAD} names entry {number}, which the ledger lacks or holds in another form."
    if history.entries and not heads:
        yield f"Git has no history of {HEAD}, so nothing shows that the ledger was not cut short."


def _allows_self_approval(policy: str) -> bool:
    """By the rule that `approve` reads it with. A policy that cannot be read allows nothing."""
    try:
        content = parse_yaml(policy)
        value = content.get("self_approval", False) if isinstance(content, dict) else False
        return Approval(self_approval=value).self_approval
    except DocumentError, ValidationError:
        return False


def _policies_around(workspace: Workspace, commit: str) -> list[str]:
    """For an approval that names no commit: the policy then, and the next, into which an uncommitted edit went."""
    later = Git(workspace.root).changes(GATES, commit)
    following = Git(workspace.root).show(later[-1].id, GATES) if later else read_text(workspace.root / GATES)
    return [Git(workspace.root).show(commit, GATES), following]


def _check_self_approval(workspace: Workspace, entry: Entry[Decision], heads: dict[str, str], audit: Audit) -> None:
    git = Git(workspace.root)
    commit = entry.record.commit
    name = f"Ledger entry {entry.number} is a self-approval of {entry.family} {entry.record.version}"
    if commit and not (git.has(commit) and git.is_on_a_branch(commit)):
        audit.faults.append(f"{name}, under a policy that was taken out of git's history (commit {commit}).")
        return
    policies = [git.show(commit, GATES)] if commit else _policies_around(workspace, heads.get(entry.head, "HEAD"))
    if not any(map(_allows_self_approval, policies)):
        audit.faults.append(f"{name}, which the committed {GATES} forbade.")
    elif not _allows_self_approval(read_text(workspace.root / GATES)):
        audit.notes.append(f"{name}. {GATES} allowed that then, and forbids it now: see `git log -p {GATES}`.")


def check_commits(workspace: Workspace, history: History, heads: dict[str, str], audit: Audit) -> None:
    """Add to the audit what git shows. `heads` gives the commit of each line of `ledger.head`."""
    audit.faults += _head_faults(heads, history)
    for entry in history.recorded(Decision) if not audit.faults else ():
        if entry.record.self_approved:
            _check_self_approval(workspace, entry, heads, audit)
