"""One suite for both kinds of database."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tasks.core.database import connect
from tasks.core.errors import Refused
from tasks.ledger.chain import Entry, Ledger
from tasks.ledger.history import History
from tasks.ledger.records import MirrorRepair
from tasks.operations.opening import workspace_at
from tests.drawing import write
from tests.servers import new_database
from tests.sites import ENGINEER


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.servers)])
def workspace(request, tmp_path):
    if request.param == "postgresql":
        write(tmp_path / "team.yaml", {"database": new_database(), "mlflow": "http://127.0.0.1:1"})
    return workspace_at(tmp_path, ENGINEER)


def note(workspace, text="a note"):
    return Ledger(workspace).append("", lambda _: MirrorRepair(found=(text,)))


def sql(workspace, statement):
    with connect(workspace.database("ledger"), "The ledger") as connection:
        connection.execute(sa.text(statement))


def test_reading_an_empty_ledger_starts_no_chain(workspace):
    assert [Ledger(workspace).entries() for _ in range(2)] == [[], []]


def test_any_text_comes_back_as_it_was(workspace):
    text = "杆塔 '; DROP TABLE entries; -- %s :name \0 \r\n 🗼"
    written = note(workspace, text)
    first, read = Ledger(workspace).entries()
    assert (read, read.record.found, read.previous) == (written, (text,), first.hash)


def test_writers_at_once_each_decide_on_all_before_them(workspace):
    def count(_):
        return Ledger(workspace).append("", lambda entries: MirrorRepair(found=(str(len(entries)),)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(16)))
    assert [entry.record.found[0] for entry in Ledger(workspace).entries()[1:]] == [str(n) for n in range(1, 17)]


def test_a_refusal_writes_nothing(workspace):
    def refuse(_):
        raise Refused("no")

    note(workspace)
    with pytest.raises(Refused):
        Ledger(workspace).append("", refuse)
    assert len(Ledger(workspace).entries()) == 2


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        ("UPDATE entries SET actor = 'other' WHERE number = 2", "entry 2 was edited"),
        ("DELETE FROM entries WHERE number = 2", "entry 2 was removed"),
        ("DELETE FROM entries WHERE number = 3", "lacks entry 3"),
        ("DROP TABLE entries", "lacks entry 3"),
    ],
)
def test_nothing_is_added_to_a_broken_chain(workspace, statement, says):
    note(workspace)
    last = note(workspace)
    write(workspace.root / "ledger.head", f"{last.number} {last.hash}\n")
    sql(workspace, statement)
    with pytest.raises(Refused, match=says):
        note(workspace)


def test_a_chain_that_is_taken_over_in_two_tries_goes_on_unbroken(workspace, tmp_path):
    (tmp_path / "old").mkdir()
    old = workspace_at(tmp_path / "old", ENGINEER)
    last = [note(old) for _ in range(3)][-1]
    for entries in (Ledger(old).entries()[:2], Ledger(old).entries()):
        Ledger(workspace).take_over(entries)
    assert note(workspace).previous == last.hash


def test_a_command_hashes_each_entry_once_and_still_sees_new_ones(workspace, monkeypatch):
    note(workspace)
    reader = workspace_at(workspace.root, ENGINEER)
    first = History.of(reader)
    hashed = []
    with monkeypatch.context() as patch:
        note(workspace, "later")
        compute = Entry.computed_hash
        patch.setattr(Entry, "computed_hash", lambda entry: hashed.append(entry.number) or compute(entry))
        later = [History.of(reader) for _ in range(3)]
    assert (len(first.entries), [len(history.entries) for history in later], hashed) == (2, [3, 3, 3], [3])
