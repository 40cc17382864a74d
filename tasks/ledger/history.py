"""Champions, challengers and reviewers, as a fold over the ledger."""

import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakKeyDictionary

from tasks.core.errors import UsageError
from tasks.core.workspace import Workspace
from tasks.ledger.chain import Entries, Entry, Ledger
from tasks.ledger.records import DataChange, Decision, GateReport, Record, Registration, ReviewerChange


@dataclass
class Version:
    """A registered version of a model, with its gate reports and decisions."""

    registration: Entry[Registration]
    gates: list[Entry[GateReport]] = field(default_factory=list)
    decisions: list[Entry[Decision]] = field(default_factory=list)
    pending: list[Entry[Decision]] = field(default_factory=list)
    """The approvals that its latest gate report has, while they are too few."""
    approvals: list[Entry[Decision]] = field(default_factory=list)
    """Those that last made it the champion."""
    approved: bool = False
    """Whether it is the champion, or a former one that a rollback may return to."""
    state: str = "not gated"
    """Or: failed gates, challenger, superseded, rejected, champion, former champion, rolled back."""

    @property
    def record(self) -> Registration:
        return self.registration.record

    @property
    def report(self) -> GateReport | None:
        return self.gates[-1].record if self.gates else None

    @property
    def approved_report(self) -> GateReport:
        """The gate report on which it last became the champion."""
        return next(entry.record for entry in self.gates if entry.hash == self.approvals[-1].record.gate_report)

    @property
    def deciding_report(self) -> GateReport | None:
        """The report that it was approved on, or else its latest."""
        return self.approved_report if self.approved else self.report

    @property
    def graph(self) -> str | None:
        """The digest of the ONNX graph that it runs as, if it has one."""
        return self.deciding_report.graph if self.deciding_report else None

    @property
    def turned_down(self) -> bool:
        """Whether a person rejected it or rolled it back, and nobody has gated it since."""
        rejected = self.decisions and self.decisions[-1].record.action == "reject"
        return self.state == "rolled back" or bool(rejected and self.decisions[-1].number > self.gates[-1].number)

    @property
    def self_approved(self) -> bool:
        return any(approval.record.self_approved for approval in self.approvals)

    @property
    def authors(self) -> list[str]:
        """Whoever made it, or the policy that it was approved under. A later gate adds nobody to a promoted version."""
        return self._authors_before(self.approvals[-1].number if self.approvals else math.inf)

    @property
    def barred(self) -> list[str]:
        """Who may not approve its latest gate report: its authors, and whoever changed the policy since."""
        return self._authors_before(math.inf)

    def _authors_before(self, number: float) -> list[str]:
        of_policy = (author for gate in self.gates if gate.number < number for author in gate.record.authors)
        return sorted({*self.record.authors, *of_policy})

    def counted(self, enrolled: Container[str]) -> list[Entry[Decision]]:
        """The pending approvals that still count. A removed reviewer's does not."""
        return [entry for entry in self.pending if entry.signature and entry.actor in enrolled]


@dataclass
class ModelHistory:
    """One model's data versions, registered versions, champion and challenger."""

    name: str
    data: list[Entry[DataChange]] = field(default_factory=list)
    versions: dict[int, Version] = field(default_factory=dict)
    champion: int | None = None
    challenger: int | None = None
    former: list[int] = field(default_factory=list)
    """Champions that were replaced and never rolled back, oldest first."""

    def version(self, number: int | None) -> Version:
        """Return a version, or with no number the champion. One that does not exist raises UsageError."""
        if number is None and self.champion is None:
            advice = "Approve a challenger, or name a version." if self.versions else "Run `linewarden retrain` first."
            raise UsageError(f"{self.name} has no champion. {advice}")
        number = self.champion if number is None else number
        if number not in self.versions:
            known = f"Its versions are 1 to {len(self.versions)}" if self.versions else "None is registered yet"
            raise UsageError(f"{self.name} has no version {number}. {known}.")
        return self.versions[number]

    def data_at(self, number: int) -> DataChange:
        """The data as of a ledger entry. An erasure destroys older tables of positions, so its own stands in."""
        data = next(entry.record for entry in self.data if entry.number == number)
        erasures = [entry.record for entry in self.data if entry.number > number and entry.record.action == "erase"]
        return data.model_copy(update={"positions": erasures[-1].positions}) if erasures else data

    def note_gate(self, entry: Entry[GateReport]) -> None:
        number = entry.record.version
        version = self.versions[number]
        version.gates.append(entry)
        version.pending = []
        if number == self.champion:
            return
        if self.challenger == number or (self.challenger and entry.record.passed):
            self._drop_challenger("superseded")
        if entry.record.passed:
            self.challenger = number
            version.state = "challenger"
        elif number not in self.former:
            version.state = "failed gates"

    def _drop_challenger(self, state: str) -> None:
        """A former champion that was put forward again stays one."""
        assert self.challenger
        self.versions[self.challenger].state = "former champion" if self.challenger in self.former else state
        self.challenger = None

    def note_decision(self, entry: Entry[Decision], enrolled: Container[str]) -> None:
        decision = entry.record
        for number in {decision.version, self.champion if decision.action == "rollback" else None} - {None}:
            self.version(number).decisions.append(entry)
        if decision.action == "reject":
            self._drop_challenger("rejected")
        elif decision.action == "rollback":
            self._replace_champion(decision.version, "rolled back")
        elif decision.awaits_more:
            self.version(decision.version).pending.append(entry)
        else:
            version = self.version(decision.version)
            version.approvals = [*(other for other in version.counted(enrolled) if other.actor != entry.actor), entry]
            self._replace_champion(decision.version, "former champion")

    def _replace_champion(self, successor: int | None, state: str) -> None:
        if self.champion:
            self.versions[self.champion].state = state
            self.versions[self.champion].approved = state == "former champion"
            self.former += [self.champion] if state == "former champion" else []
        self.champion = successor
        self.former = [number for number in self.former if number != successor]
        if successor:
            self.versions[successor].state = "champion"
            self.versions[successor].approved = True
            self.challenger = None if self.challenger == successor else self.challenger


class History:
    """What a list of entries adds up to. Indexing by a model's name gives its history, which may be empty."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.models: dict[str, ModelHistory] = {}
        self.keys: dict[str, list[str]] = defaultdict(list)
        """The enrolled SSH public keys, by reviewer."""
        for entry in entries:
            self.add(entry)

    @classmethod
    def of(cls, workspace: Workspace) -> History:
        """Return the fold over the ledger as it is now. It is made again only if an entry was added."""
        entries = Ledger(workspace).entries()
        if workspace not in _folds or _folds[workspace].entries is not entries:
            _folds[workspace] = cls(entries)
        return _folds[workspace]

    def __getitem__(self, model_name: str) -> ModelHistory:
        return self.models.get(model_name) or ModelHistory(model_name)

    @property
    def data_version(self) -> str:
        """DVC's version of `data/` after the latest change to any model's data, or empty if there was none."""
        changes = self.recorded(DataChange)
        return changes[-1].record.data_version if changes else ""

    def recorded[RecordType: Record](self, kind: type[RecordType]) -> list[Entry[RecordType]]:
        """Return all entries of one kind, oldest first."""
        return [cast(Entry[RecordType], entry) for entry in self.entries if entry.kind == kind.kind]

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
        model_history = self.models.setdefault(entry.family, ModelHistory(entry.family))
        if isinstance(record, DataChange):
            model_history.data.append(entry)
        elif isinstance(record, Registration):
            model_history.versions[record.version] = Version(entry)
        elif isinstance(record, GateReport):
            model_history.note_gate(entry)
        elif isinstance(record, Decision):
            model_history.note_decision(entry, self.keys)


_folds: WeakKeyDictionary[Workspace, History] = WeakKeyDictionary()
