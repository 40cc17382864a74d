"""Champions, challengers and reviewers, as a fold over the ledger."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, cast

from tasks.errors import UsageError
from tasks.promotion.ledger import Entries, Entry, Ledger, Said
from tasks.promotion.records import DataChange, Decision, GateReport, Registration, ReviewerChange
from tasks.workspace import Workspace


@dataclass
class Version:
    registration: Entry[Registration]
    gates: list[Entry[GateReport]] = field(default_factory=list)
    decisions: list[Entry[Decision]] = field(default_factory=list)
    approvals: list[Entry[Decision]] = field(default_factory=list)
    """Those given on the latest gate report, or those that promoted it."""
    state: str = "not gated"
    """Or: failed gates, challenger, superseded, rejected, champion, former champion, rolled back."""

    @property
    def model(self) -> Registration:
        return self.registration.record

    @property
    def report(self) -> GateReport | None:
        return self.gates[-1].record if self.gates else None

    @property
    def approved_report(self) -> GateReport:
        """The gate report that its latest approval named."""
        named = [entry.record.gate_report for entry in self.decisions if entry.record.action == "approve"][-1]
        return next(entry.record for entry in self.gates if entry.hash == named)

    @property
    def judged_by(self) -> GateReport | None:
        """The report that it was approved on, or else its latest."""
        return self.approved_report if self.approved else self.report

    @property
    def approved(self) -> bool:
        return self.state in ("champion", "former champion")

    @property
    def self_approved(self) -> bool:
        return any(approval.record.self_approved for approval in self.approvals)

    @property
    def authors(self) -> list[str]:
        return sorted({*self.model.authors, *(author for gate in self.gates for author in gate.record.authors)})


@dataclass
class FamilyHistory:
    name: str
    data: list[Entry[DataChange]] = field(default_factory=list)
    versions: dict[int, Version] = field(default_factory=dict)
    champion: int | None = None
    challenger: int | None = None
    former: list[int] = field(default_factory=list)
    """Champions that were replaced and never rolled back, oldest first."""

    def version(self, number: int | None) -> Version:
        """With no number, the champion."""
        if number is None and self.champion is None:
            advice = "Approve a challenger, or name a version." if self.versions else "Run `linewarden retrain` first."
            raise UsageError(f"{self.name} has no champion. {advice}")
        if (number := self.champion if number is None else number) not in self.versions:
            known = f"Its versions are 1 to {len(self.versions)}" if self.versions else "None is registered yet"
            raise UsageError(f"{self.name} has no version {number}. {known}.")
        return self.versions[number]

    def data_at(self, number: int) -> DataChange:
        return next(entry.record for entry in self.data if entry.number == number)

    def note_gate(self, entry: Entry[GateReport]) -> None:
        number, version = entry.record.version, self.versions[entry.record.version]
        version.gates.append(entry)
        if number == self.champion:
            return
        if self.challenger == number or (self.challenger and entry.record.passed):
            self._drop_challenger("superseded")
        if entry.record.passed:
            self.challenger, version.state, version.approvals = number, "challenger", []
        elif number not in self.former:
            version.state = "failed gates"

    def _drop_challenger(self, state: str) -> None:
        assert self.challenger
        was_champion = self.challenger in self.former and state == "superseded"
        self.versions[self.challenger].state = "former champion" if was_champion else state
        self.challenger = None

    def note_decision(self, entry: Entry[Decision]) -> None:
        decision = entry.record
        for number in {decision.version, self.champion if decision.action == "rollback" else None} - {None}:
            self.version(number).decisions.append(entry)
        if decision.action == "reject":
            self._drop_challenger("rejected")
            self.former = [number for number in self.former if number != decision.version]
            return
        if decision.action == "approve":
            self.version(decision.version).approvals.append(entry)
            if decision.awaits_more:
                return
        if self.champion:
            self.versions[self.champion].state = "former champion" if decision.action == "approve" else "rolled back"
            self.former += [self.champion] if decision.action == "approve" else []
        self.champion = decision.version
        self.former = [number for number in self.former if number != self.champion]
        if self.champion:
            self.versions[self.champion].state = "champion"
            self.challenger = None if self.challenger == self.champion else self.challenger


class History:
    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.families: dict[str, FamilyHistory] = {}
        self.keys: dict[str, list[str]] = defaultdict(list)
        """The enrolled SSH public keys, by reviewer."""
        for entry in entries:
            self.add(entry)

    @classmethod
    def of(cls, workspace: Workspace) -> "History":
        return cls(Ledger(workspace).entries())

    def __getitem__(self, family: str) -> FamilyHistory:
        return self.families.get(family) or FamilyHistory(family)

    def recorded(self, kind: type[Said]) -> list[Entry[Said]]:
        return [cast(Entry[Said], entry) for entry in self.entries if entry.kind == kind.kind]

    def add(self, entry: Entry[Any]) -> None:
        record = entry.record
        if isinstance(record, ReviewerChange):
            if record.action == "recover":
                self.keys.clear()
            if record.key:
                self.keys[record.reviewer].append(record.key)
            else:
                del self.keys[record.reviewer]
        if not entry.family:
            return
        family = self.families.setdefault(entry.family, FamilyHistory(entry.family))
        if isinstance(record, DataChange):
            family.data.append(entry)
        elif isinstance(record, Registration):
            family.versions[record.version] = Version(entry)
        elif isinstance(record, GateReport):
            family.note_gate(entry)
        elif isinstance(record, Decision):
            family.note_decision(entry)
