"""What a person must hear of an unattended retrain."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tasks.promotion.history import History
from tasks.promotion.ledger import Entry
from tasks.promotion.records import GateReport
from tasks.store import write_whole
from tasks.unattended.schedule import Notice
from tasks.workspace import Workspace

if TYPE_CHECKING:
    from tasks.retraining import Retrained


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
    family = history[entry.family]
    report = entry.record
    name = f"{entry.family} {report.version}"
    if report.passed:
        waits = family.challenger == report.version and family.versions[report.version].gates[-1] == entry
        advice = "It passed all its gates. Run `linewarden review`."
        return Notice(f"{name} waits for review", advice) if waits else None
    if any(version.gates and version.gates[-1].number > entry.number for version in family.versions.values()):
        return None
    return Notice(f"{name} failed its gates", " ".join(gate.reason for gate in report.gates if not gate.passed))


def retrain_notices(result: "Retrained") -> Iterator[Notice]:
    """Yield a notice for each family whose retrain stopped. Those of gate reports come from the ledger."""
    for failure in result.failures:
        yield Notice(f"The retrain of {failure.family} stopped", failure.error)
