"""Approve, reject and roll back. Each checks what it binds in the step that writes it to the ledger."""

from collections.abc import Callable
from pathlib import Path

from tasks.core.errors import LinewardenError, Refused, UsageError
from tasks.core.progress import warn
from tasks.core.workspace import GATES, Workspace
from tasks.datasets.unchecked import require_checked
from tasks.ledger.chain import Entry, Ledger
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import Decision, GateReport
from tasks.promotion.reviewers import signer
from tasks.settings.policy import Policy, load_policy
from tasks.versioning.git import Git

PREVIOUS = -1


def what_moved(history: ModelHistory, report: GateReport, policy: Policy) -> list[str]:
    """Return what has changed since a gate report was made, and so voids it."""
    then = report.champion or "none"
    now = history.champion or "none"
    moves = {
        "the test photos or their labels changed": report.test != history.data[-1].record.splits["test"],
        f"the policy in {GATES} changed": report.policy != policy.bound(history.name),
        f"the champion changed from {then} to {now}": then != now and history.champion != report.version,
    }
    return [move for move, moved in moves.items() if moved]


def _require_challenger(history: ModelHistory, version: Version) -> None:
    number = version.record.version
    if number == history.challenger:
        return
    name = f"{history.name} {number}"
    again = f"`linewarden gate {history.name} {number}`"
    if version.state == "champion":
        raise Refused(f"{name} is already the champion. `linewarden rollback` takes a champion down.")
    if version.state == "failed gates" and version.report:
        failed = " ".join(gate.reason for gate in version.report.gates if not gate.passed)
        raise Refused(f"{name} failed its gates, so it is not up for a decision. {failed}")
    raise Refused(f"{name} is not the challenger ({version.state}). Run {again} to put it forward.")


def approval(workspace: Workspace, history: History, model_name: str, number: int, reason: str) -> Decision:
    """Return the approval that this actor could give now, or raise Refused with why not. It records nothing."""
    model_history = history[model_name]
    policy = load_policy(workspace.root)
    version = model_history.version(number)
    _require_challenger(model_history, version)
    moved = what_moved(model_history, version.gates[-1].record, policy)
    if moved:
        raise Refused(
            f"The gate report of {model_name} {number} no longer holds: {', and '.join(moved)}. "
            f"Run `linewarden gate {model_name} {number}`."
        )
    workspace.store.model(version.record.model_sha256)
    require_checked(workspace, model_history)
    is_author = workspace.actor in version.barred
    if is_author and not policy.approval.self_approval:
        raise Refused(
            f"{workspace.actor} is an author of {model_name} {number}, so someone else must approve it. "
            f"If you work alone, set `self_approval: true` in {GATES}."
        )
    if policy.approval.approvals > 1 and not history.keys:
        raise Refused(f"{GATES} asks for several people, which only keys can show. Run `linewarden reviewers add`.")
    others = {entry.actor for entry in version.counted(history.keys)}
    enough = len(others | {workspace.actor}) >= policy.approval.approvals
    if workspace.actor in others and not enough:
        raise Refused(f"{workspace.actor} has already approved {model_name} {number}. It waits for another person.")
    return Decision(
        action="approve",
        version=number,
        reason=reason,
        model_sha256=version.record.model_sha256,
        gate_report=version.gates[-1].hash,
        champion=model_history.champion,
        self_approved=is_author,
        awaits_more=not enough,
    )


def _record(
    workspace: Workspace, model_name: str, reason: str, key: Path | None, decide: Callable[[History], Decision]
) -> Entry[Decision]:
    if not reason.strip():
        raise UsageError("A decision needs a reason.")
    ledger = Ledger(workspace)
    entry = ledger.append(model_name, lambda entries: decide(History(entries)), signer(workspace, key))
    ledger.commit_head(f"{entry.record.action.title()} {model_name} {entry.record.version or 'to no champion'}")

    from tasks.registry.mirror import mirror

    try:
        mirror(workspace, since=entry.number)
    except (LinewardenError, OSError) as error:
        warn(
            f"The decision stands, but MLflow's {model_name}@champion and {model_name}@challenger are out of date "
            f"until the next retrain, gate or decision reaches MLflow. {error}"
        )
    return entry


def approve(
    workspace: Workspace, model_name: str, number: int, reason: str, key: Path | None = None, shown: str | None = None
) -> Entry[Decision]:
    """Record an approval, which promotes the challenger once the policy has enough, or raise Refused.

    `shown` is the hash of the gate report that the reviewer had before them, where that is known.
    """

    def decide(history: History) -> Decision:
        decision = approval(workspace, history, model_name, number, reason.strip())
        if shown is not None and shown != decision.gate_report:
            raise Refused(f"{model_name} {number} was gated again after you opened it. Read the new report first.")
        if decision.self_approved:
            # An auditor must see the policy that allowed it, and who set that.
            workspace.commit([GATES], "Change the gate policy")
            return decision.model_copy(update={"commit": Git(workspace.root).pin_head()})
        return decision

    # Only an approval depends on the policy. A rollback must not wait for a git server.
    workspace.pull()
    return _record(workspace, model_name, reason, key, decide)


def reject(workspace: Workspace, model_name: str, number: int, reason: str, key: Path | None = None) -> Entry[Decision]:
    """Record that the challenger is turned down. Any other version raises Refused."""

    def decide(history: History) -> Decision:
        version = history[model_name].version(number)
        _require_challenger(history[model_name], version)
        return Decision(
            action="reject",
            version=number,
            reason=reason.strip(),
            model_sha256=version.record.model_sha256,
            gate_report=version.gates[-1].hash,
            champion=history[model_name].champion,
        )

    return _record(workspace, model_name, reason, key, decide)


def rollback(
    workspace: Workspace,
    model_name: str,
    reason: str,
    to: int | None = PREVIOUS,
    key: Path | None = None,
    shown: int | None = None,
) -> Entry[Decision]:
    """Take the champion down, for the previous one, an earlier one or none. `shown` is the champion that was meant."""

    def decide(history: History) -> Decision:
        model_history = history[model_name]
        if model_history.champion is None and to in (PREVIOUS, None):
            raise Refused(f"{model_name} has no champion to roll back.")
        if shown is not None and shown != model_history.champion:
            raise Refused(f"The champion of {model_name} is no longer version {shown}. Look again before rolling back.")
        if to == PREVIOUS and not model_history.former:
            raise Refused(f"{model_name} has no earlier champion. `--to none` leaves it without one.")
        target = model_history.former[-1] if to == PREVIOUS else to
        model_sha256 = None if target is None else model_history.version(target).record.model_sha256
        if model_sha256 and target not in model_history.former:
            state = model_history.version(target).state
            raise Refused(f"{model_name} {target} is not a former champion ({state}). It must be gated and approved.")
        if model_sha256:
            workspace.store.model(model_sha256)
        return Decision(
            action="rollback",
            version=target,
            reason=reason.strip(),
            model_sha256=model_sha256,
            gate_report=None,
            champion=model_history.champion,
        )

    return _record(workspace, model_name, reason, key, decide)


def rollback_target(text: str | None) -> int | None:
    """Return `rollback`'s `to` for the text of `--to`. Text that is no number and not `none` raises UsageError."""
    if text is None:
        return PREVIOUS
    if text.casefold() != "none" and not (text.isdecimal() and int(text)):
        raise UsageError(f"A rollback goes to a version's number or to `none`, not to {text!r}.")
    return int(text) if text.isdecimal() else None
