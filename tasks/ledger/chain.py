"""The ledger: an append-only, hash-chained table, whose head is also committed to git."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from tasks.core.database import connect
from tasks.core.errors import LinewardenError, Refused, UsageError
from tasks.core.progress import warn
from tasks.core.store import canonical, value_digest, write_whole
from tasks.core.workspace import HEAD, STATE, Workspace
from tasks.ledger.records import FORMAT, KINDS, Creation, Record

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
class Entry[RecordType: Record]:
    """A row of the ledger. Its `family` is a model's name, or empty, and its `body` is a record as JSON."""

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
    def record(self) -> RecordType:
        return KINDS[self.kind].model_validate_json(self.body)  # type: ignore[return-value]

    def computed_hash(self) -> str:
        return value_digest(asdict(self) | {"hash": None})

    @property
    def head(self) -> str:
        """`NUMBER HASH`, by which git, backups and auditors name the chain up to this entry."""
        return f"{self.number} {self.hash}"

    def signed_message(self, first: Entry[Record]) -> bytes:
        """The workspace, the whole entry, and through `previous` all that came before it."""
        return canonical(asdict(self) | {"hash": None, "signature": None, "workspace": first.hash})


Entries = Sequence[Entry[Record]]


def chain_faults(entries: Entries, head: str | None, verified: int = 0) -> list[str]:
    """Return a sentence for each break in the chain after the first `verified` entries.

    `head` is `NUMBER HASH` of an entry that must be in it.
    """
    faults = []
    previous = entries[verified - 1] if verified else None
    for entry in entries[verified:]:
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


_verified: WeakKeyDictionary[Workspace, list[Entry[Record]]] = WeakKeyDictionary()
"""The entries that each open workspace has read and checked, so that a command hashes each of them once."""


class Ledger:
    """Reads and extends a workspace's chain."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def _connection(self) -> AbstractContextManager[sa.Connection]:
        return connect(self._workspace.database("ledger"), "The ledger")

    def unchecked(self, start: int = 0) -> list[Entry[Record]]:
        """Return the entries from this number on, as they are stored. A ledger that was never written has none."""
        if not self._workspace.backend.database("ledger", create=False):
            return []
        with self._connection() as connection:
            if not sa.inspect(connection).has_table(_TABLE.name):
                return []
            query = _TABLE.select().order_by(_TABLE.c.number)
            rows = connection.execute(query.where(_TABLE.c.number >= start) if start else query)
            return [Entry(**row) for row in rows.mappings()]

    def require_present(self) -> None:
        """Raise Refused in a folder that has only what git and DVC carry of a workspace on one host."""
        root = self._workspace.root
        has_records = self._workspace.backend.database("ledger", create=False) or self._workspace.store.folder.exists()
        if (root / HEAD).exists() and not has_records:
            raise Refused(
                f"{root} has a workspace's settings, but not its ledger, registered models and runs. They lie in the "
                f"original's {STATE}/, which `git clone` and `dvc pull` do not carry. DVC's own commands work here. "
                "For a whole copy use `linewarden backup` and `restore`, and to share one, `restore --team`."
            )

    def entries(self) -> list[Entry[Record]]:
        """Return all entries. A later call reads only the new ones, and returns the same list if there are none.

        A broken chain raises Refused, and an entry of a newer format UsageError.
        """
        pointer = self._workspace.root / HEAD
        head = pointer.read_text(errors="replace").strip() if pointer.exists() else None
        known = _verified.get(self._workspace, [])
        latest = self.unchecked(len(known))
        if not known or latest[:1] != known[-1:]:
            entries = self.unchecked() if known else latest
            known = []
        else:
            entries = known + latest[1:] if latest[1:] else known
        if not entries:
            self.require_present()
        faults = chain_faults(entries, head, len(known))
        if faults:
            raise Refused(f"{faults[0]} Restore the ledger from a backup; `linewarden audit verify` says more.")
        require_readable(entries[len(known) :])
        _verified[self._workspace] = entries
        return entries

    def append[RecordType: Record](
        self,
        model_name: str,
        decide: Callable[[Entries], RecordType],
        sign: Callable[[Entries, bytes], str] | None = None,
    ) -> Entry[RecordType]:
        """Add what `decide` makes of the entries so far; it may raise instead.

        An entry's number is the table's key, so of two writers one loses, and decides again on what the other wrote.
        """
        self._workspace.require_not_moved()
        # Nothing is added to a chain that was changed since this command first read it.
        _verified.pop(self._workspace, None)
        while True:
            entries = self.entries()
            if not entries:
                self._create()
                self._insert(self._following(entries, "", Creation(workspace=uuid.uuid4().hex)))
                continue
            entry = self._following(entries, model_name, decide(entries))
            if sign:
                entry = replace(entry, signature=sign(entries, entry.signed_message(entries[0])))
            written = self._insert(entry)
            if written:
                return written

    def _create(self) -> None:
        with self._workspace.shared_lock("ledger"), self._connection() as connection:
            _TABLE.create(connection, checkfirst=True)

    def take_over(self, entries: Entries) -> None:
        """Go on from another ledger's entries. This one is empty, or has the first of them from an earlier try."""
        self._create()
        rest = entries[len(self.unchecked()) :]
        if rest:
            with self._connection() as connection:
                connection.execute(_TABLE.insert(), list(map(asdict, rest)))

    def _following(self, entries: Entries, model_name: str, record: Record) -> Entry[Any]:
        time = datetime.now(UTC).isoformat()
        previous = entries[-1].hash if entries else ""
        return Entry(
            len(entries) + 1, time, self._workspace.actor, record.kind, model_name, record.model_dump_json(), previous
        )

    def _insert[RecordType: Record](self, entry: Entry[RecordType]) -> Entry[RecordType] | None:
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
                    write_whole(self._workspace.root / HEAD, f"{entries[-1].head}\n".encode())
                self._workspace.commit([HEAD, *paths], message)
        except (LinewardenError, OSError) as error:
            warn(f"The ledger has it, but git lacks it until the next command that writes. {error}")
