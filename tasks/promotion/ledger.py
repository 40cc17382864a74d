"""The ledger: an append-only, hash-chained table, whose head is also committed to git."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from tasks.errors import LinewardenError, Refused, UsageError
from tasks.progress import warn
from tasks.promotion.records import FORMAT, KINDS, Founding, Record
from tasks.store import canonical, value_digest, write_whole
from tasks.team.database import connect, place_of
from tasks.workspace import HEAD, Workspace

Said = TypeVar("Said", bound=Record, covariant=True)

_TABLE = sa.Table(
    "entries",
    sa.MetaData(),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    *(
        sa.Column(name, sa.Text, nullable=False)
        for name in ("time", "actor", "kind", "family", "body", "previous", "signature", "hash")
    ),
)


@dataclass(frozen=True)
class Entry(Generic[Said]):
    number: int
    time: str
    actor: str
    kind: str
    family: str
    body: str
    previous: str
    signature: str = ""
    hash: str = ""

    @cached_property
    def record(self) -> Said:
        return KINDS[self.kind].model_validate_json(self.body)  # type: ignore[return-value]

    def computed_hash(self) -> str:
        return value_digest(asdict(self) | {"hash": None})

    def signed_message(self, founding: "Entry[Record]") -> bytes:
        """The workspace, the whole entry, and through `previous` all that came before it."""
        return canonical(asdict(self) | {"hash": None, "signature": None, "workspace": founding.hash})


Entries = Sequence[Entry[Record]]


def chain_faults(entries: Entries, head: str | None) -> list[str]:
    """What is wrong with the chain. `head` is `NUMBER HASH` of an entry that must be in it."""
    faults, previous = [], None
    for entry in entries:
        expected = previous.number + 1 if previous else 1
        if entry.number != expected:
            faults.append(f"Ledger entry {expected} was removed.")
        elif entry.previous != (previous.hash if previous else ""):
            faults.append(f"Ledger entry {entry.number} does not follow from the one before it.")
        if entry.hash != entry.computed_hash():
            faults.append(f"Ledger entry {entry.number} was edited: it does not match its hash.")
        previous = entry
    if head and head.split() not in [[str(entry.number), entry.hash] for entry in entries]:
        faults.append(f"The ledger lacks entry {head.split()[0]}, which {HEAD} names: it was cut short or replaced.")
    return faults


def require_readable(entries: Entries) -> None:
    """Raise UsageError at an entry of a newer format or an unknown kind. Skipping it could give a wrong champion."""
    for entry in entries:
        if entry.kind not in KINDS or Record.model_validate_json(entry.body).format > FORMAT:
            raise UsageError(f"Ledger entry {entry.number} was written by a newer Linewarden. Upgrade to read it.")


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._url = workspace.database("ledger")

    def _connection(self) -> AbstractContextManager[sa.Connection]:
        return connect(self._url, "The ledger")

    def unchecked(self) -> list[Entry[Record]]:
        if not self._workspace.team and not Path(place_of(self._url)).exists():
            return []
        with self._connection() as connection:
            if not sa.inspect(connection).has_table(_TABLE.name):
                return []
            return [Entry(**row) for row in connection.execute(_TABLE.select().order_by(_TABLE.c.number)).mappings()]

    def entries(self) -> list[Entry[Record]]:
        """Nothing is read from, or added to, a chain that does not hold."""
        pointer = self._workspace.root / HEAD
        head = pointer.read_text(errors="replace").strip() if pointer.exists() else None
        entries = self.unchecked()
        if faults := chain_faults(entries, head):
            raise Refused(
                f"{faults[0]} Restore {place_of(self._url)} from a backup; `linewarden audit verify` says more."
            )
        require_readable(entries)
        return entries

    def append(
        self, family: str, decide: Callable[[Entries], Said], sign: Callable[[Entries, bytes], str] | None = None
    ) -> Entry[Said]:
        """Add what `decide` makes of the entries so far; it may raise instead.

        An entry's number is the table's key, so of two writers one loses, and decides again on what the other wrote.
        """
        self._workspace.require_not_moved()
        while True:
            entries = self.entries()
            if not entries:
                self._create()
                self._insert(self._following(entries, "", Founding(workspace=uuid.uuid4().hex)))
                continue
            entry = self._following(entries, family, decide(entries))
            if sign:
                entry = replace(entry, signature=sign(entries, entry.signed_message(entries[0])))
            if written := self._insert(entry):
                return written

    def _create(self) -> None:
        self._workspace.create_database("ledger")
        with self._workspace.team_lock("ledger"), self._connection() as connection:
            _TABLE.create(connection, checkfirst=True)

    def take_over(self, entries: Entries) -> None:
        """Go on from another ledger's entries. This one is empty, or has the first of them from an earlier try."""
        self._create()
        if rest := entries[len(self.unchecked()) :]:
            with self._connection() as connection:
                connection.execute(_TABLE.insert(), list(map(asdict, rest)))

    def _following(self, entries: Entries, family: str, record: Record) -> Entry[Any]:
        time, previous = datetime.now(UTC).isoformat(), entries[-1].hash if entries else ""
        return Entry(
            len(entries) + 1, time, self._workspace.actor, record.kind, family, record.model_dump_json(), previous
        )

    def _insert(self, entry: Entry[Said]) -> Entry[Said] | None:
        entry = replace(entry, hash=entry.computed_hash())
        self._workspace.require_locks()
        try:
            with self._connection() as connection:
                connection.execute(_TABLE.insert().values(asdict(entry)))
        except IntegrityError:
            return None
        return entry

    def commit_head(self, message: str, *paths: str) -> None:
        """Commit the head to git, with any other files of the same change.

        The entry counts already, so a failure here is a warning: the command did what it was asked to.
        """
        try:
            with self._workspace.lock("git"):
                entries = self.entries()
                if entries:
                    write_whole(self._workspace.root / HEAD, f"{entries[-1].number} {entries[-1].hash}\n".encode())
                self._workspace.commit([HEAD, *paths], message)
        except (LinewardenError, OSError) as error:
            git = "the git remote" if self._workspace.team else "git"
            warn(f"The ledger has it, but {git} lacks it until the next command that writes. {error}")
