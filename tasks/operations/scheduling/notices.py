"""What a person must hear of an unattended retrain."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.ledger.chain import Entry
from tasks.ledger.history import History
from tasks.ledger.records import GateReport
from tasks.operations.scheduling.schedule import Notice

if TYPE_CHECKING:
    from tasks.promotion.candidates import Retrained


def is_new_crash(workspace: Workspace, flow: str, cause: str) -> bool:
    """Return whether this cause is news. A fault that stops every look at the inbox is told once.

    A run that ends well has no cause, and is never news.
    """
    last = workspace.state / f"{flow}.crash"
    before = last.read_bytes() if last.exists() else b""
    return cause.encode(errors="replace") not in (b"", before)


def remember_crash(workspace: Workspace, flow: str, cause: str) -> None:
    """Record how a flow's last run ended. Call it once the notice is kept, so that a kill cannot lose that."""
    write_whole(workspace.state / f"{flow}.crash", cause.encode(errors="replace"))


def gate_notice(history: History, entry: Entry[GateReport]) -> Notice | None:
    """Return the notice of a gate report, or None if events have overtaken it.

    A pass is news while its version waits for review, and a failure until the family has a later report.
    """
    model_history = history[entry.family]
    report = entry.record
    name = f"{entry.family} {report.version}"
    if report.passed:
        waits = model_history.challenger == report.version and model_history.versions[report.version].gates[-1] == entry
        advice = "It passed all its gates. Run `linewarden review`."
        return Notice(f"{name} waits for review", advice) if waits else None
    if any(version.gates and version.gates[-1].number > entry.number for version in model_history.versions.values()):
        return None
    return Notice(f"{name} failed its gates", " ".join(gate.reason for gate in report.gates if not gate.passed))


def retrain_notices(result: Retrained) -> Iterator[Notice]:
    """Yield a notice for each family whose retrain stopped. Those of gate reports come from the ledger."""
    for failure in result.failures:
        yield Notice(f"The retrain of {failure.family} stopped", failure.error)
