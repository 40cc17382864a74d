"""Keeps each notice until it is sent. One that was cut off while it was sent may come twice, but none is lost.

A run posts a notice as a file, which needs no server. Whoever sends next moves such files, and the notices of new
gate reports, into the outbox. That is one row of a database, which a team's clones share.
"""

import json
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tasks.core.database import connect, place_of
from tasks.core.errors import LinewardenError, ServiceError, UsageError, masked
from tasks.core.progress import harmless, say
from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.ledger.records import GateReport
from tasks.operations.scheduling.notices import gate_notice
from tasks.operations.scheduling.schedule import Notice

FORMAT = 1
POSTED = "notices"
MOST_CHARACTERS = 4000
"""A notice that a service refused for its length would hold up all that follow it."""
LATE = timedelta(minutes=10)

_TABLE = sa.Table(
    "notice_outbox",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.Text, nullable=False),
)


class Unsent(BaseModel):
    """A notice that waits to be sent."""

    format: int = FORMAT
    id: str
    time: datetime
    subject: str
    body: str

    @classmethod
    def of(cls, notice: Notice, time: datetime) -> Unsent:
        body = harmless(masked(notice.body))
        body = body if len(body) <= MOST_CHARACTERS else f"{body[:MOST_CHARACTERS]}…"
        return cls(id=uuid.uuid4().hex, time=time, subject=harmless(notice.subject), body=body)

    def as_notice(self) -> Notice:
        """Return it as it is to be sent now. A late one says how old it is."""
        is_late = datetime.now(UTC) - self.time > LATE
        return Notice(self.subject, f"(Delayed from {self.time:%Y-%m-%d %H:%M} UTC.) " * is_late + self.body)


class Outbox(BaseModel):
    """The notices that wait, oldest first."""

    format: int = FORMAT
    followed: int | None = None
    """The last ledger entry that was looked at. What came before the first look is no news."""
    waiting: list[Unsent] = Field(default_factory=list)
    fault: str | None = None
    """Why the first of those that wait was not sent."""


def post(workspace: Workspace, notice: Notice) -> None:
    """Log a notice, and keep it on disk for the next `send_waiting`."""
    unsent = Unsent.of(notice, datetime.now(UTC))
    say(f"Notice: {unsent.subject}. {unsent.body}")
    write_whole(_posted_file(workspace, unsent), unsent.model_dump_json().encode())


def unsent_notices(workspace: Workspace) -> Outbox:
    """Return the outbox as the next `send_waiting` would find it, and change nothing."""
    outbox = _load(workspace)
    _add(outbox, [*_posted(workspace), *_follow_ledger(workspace, outbox, timedelta(0))])
    return outbox


def skip_old_reports(workspace: Workspace, *, again: bool) -> None:
    """Make only the gate reports after this moment news: if no such moment was set yet, or else if `again`."""
    with workspace.shared_lock("notices"):
        outbox = _load(workspace)
        if outbox.followed is None or again:
            outbox.followed = len(History.of(workspace).entries)
            _save(workspace, outbox)


def send_waiting(workspace: Workspace, send: Callable[[Notice], None], grace: timedelta = timedelta(0)) -> Outbox:
    """Send all that waits, oldest first, and return the outbox as it then stands.

    It stops at the first notice for which `send` raises a `LinewardenError`, and records that as the fault. Gate
    reports that are younger than `grace` are left for a later call.
    """
    with workspace.shared_lock("notices"):
        outbox = _collect(workspace, grace)
        while outbox.waiting:
            try:
                send(outbox.waiting[0].as_notice())
            except LinewardenError as error:
                if outbox.fault != str(error):
                    say(f"A notice could not be sent, and is kept for later. {error}")
                outbox.fault = str(error)
                _save(workspace, outbox)
                break
            del outbox.waiting[0]
            outbox.fault = None
            _save(workspace, outbox)
    return outbox


def _collect(workspace: Workspace, grace: timedelta) -> Outbox:
    outbox = _load(workspace)
    followed = outbox.followed
    posted = _posted(workspace)
    try:
        reports = _follow_ledger(workspace, outbox, grace)
    except LinewardenError as error:
        # The notice of the crash that a broken ledger caused must still go out.
        say(f"Notices of new gate reports wait until the ledger can be read. {error}")
        reports = []
    for unsent in reports:
        say(f"Notice: {unsent.subject}. {unsent.body}")
    _add(outbox, [*posted, *reports])
    if posted or outbox.followed != followed:
        _save(workspace, outbox)
    for unsent in posted:
        _posted_file(workspace, unsent).unlink()
    return outbox


def _follow_ledger(workspace: Workspace, outbox: Outbox, grace: timedelta) -> list[Unsent]:
    """Move `outbox.followed` on, and return the notices of the gate reports that it passes."""
    history = History.of(workspace)
    since = len(history.entries) if outbox.followed is None else outbox.followed
    outbox.followed = len(history.entries)
    found = []
    for entry in history.recorded(GateReport):
        notice = gate_notice(history, entry) if entry.number > since else None
        if not notice:
            continue
        time = datetime.fromisoformat(entry.time)
        if grace and datetime.now(UTC) - time < grace:
            outbox.followed = entry.number - 1
            break
        found.append(Unsent.of(notice, time))
    return found


def _add(outbox: Outbox, notices: list[Unsent]) -> None:
    """A kill can leave the file of a notice that is already in the outbox."""
    by_id = {unsent.id: unsent for unsent in (*outbox.waiting, *notices)}
    outbox.waiting = sorted(by_id.values(), key=lambda unsent: unsent.time)


def _posted_file(workspace: Workspace, unsent: Unsent) -> Path:
    return workspace.state / POSTED / f"{unsent.id}.json"


def _posted(workspace: Workspace) -> list[Unsent]:
    folder = workspace.state / POSTED
    files = [file for file in folder.iterdir() if file.suffix == ".json"] if folder.exists() else []
    found = []
    for file in files:
        try:
            found.append(_parse(Unsent, file.read_bytes(), file))
        except FileNotFoundError:
            continue  # A sender has just moved it into the outbox.
    return found


def _parse[Stored: BaseModel](kind: type[Stored], content: str | bytes, place: object) -> Stored:
    try:
        fields = json.loads(content)
        if fields["format"] > FORMAT:
            raise UsageError(f"The notices in {place} were written by a newer Linewarden. Upgrade to send them.")
        return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise ServiceError(f"The notices in {place} are damaged ({type(error).__name__}).") from error


def _load(workspace: Workspace) -> Outbox:
    url = workspace.backend.database("notices", create=False)
    if not url:
        return Outbox()
    with connect(url, "The outbox of notices") as connection:
        exists = sa.inspect(connection).has_table(_TABLE.name)
        body = connection.scalar(sa.select(_TABLE.c.body)) if exists else None
    return _parse(Outbox, body, place_of(url)) if body else Outbox()


def _save(workspace: Workspace, outbox: Outbox) -> None:
    body = outbox.model_dump_json()
    with connect(workspace.database("notices"), "The outbox of notices") as connection:
        _TABLE.create(connection, checkfirst=True)
        if not connection.execute(_TABLE.update().values(body=body)).rowcount:
            connection.execute(_TABLE.insert().values(id=1, body=body))
