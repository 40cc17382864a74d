import os
import shutil
import sqlite3
from contextlib import closing
from typing import ClassVar

import pytest

from tasks.ledger.chain import Ledger
from tasks.ledger.records import Decision, MirrorRepair, Value
from tasks.operations.opening import workspace_at
from tests.drawing import patches, write
from tests.sites import ENGINEER, REVIEWER, TINY_POLICY


def sql(site, statement):
    with closing(sqlite3.connect(site.root / ".linewarden/ledger.db")) as ledger, ledger:
        ledger.execute(statement)


def model_file(site, name):
    return site.workspace.store.model(site.history["tiny"].versions[1].record.model_sha256) / name


def alter_photo(site):
    photo = next((site.root / "data").rglob("*.png"))
    stat, content = photo.stat(), photo.read_bytes()
    photo.write_bytes(content[:-1] + b"x")
    os.utime(photo, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def cut_and_wind_back(site):
    sql(site, "DELETE FROM entries WHERE number = 7")
    last = Ledger(site.workspace).unchecked()[-1]
    write(site.root / "ledger.head", f"{last.number} {last.hash}\n")


def forge_approval(site, actor=ENGINEER):
    version = site.history["tiny"].versions[2]
    named = {"model_sha256": version.record.model_sha256, "gate_report": version.gates[-1].hash}
    forged = Decision(action="approve", version=2, reason="trust me", champion=1, **named)
    Ledger(workspace_at(site.root, actor)).append("tiny", lambda _: forged)


TAMPERING = {
    "entry 5 was edited": lambda site: sql(site, "UPDATE entries SET actor = 'other' WHERE number = 5"),
    "entry 4 was removed": lambda site: sql(site, "DELETE FROM entries WHERE number = 4"),
    "names entry 7": cut_and_wind_back,
    "tiny 1: The model": lambda site: write(model_file(site, "weights.safetensors"), b"other"),
    "does not match the ledger's digest": lambda site: site.edit(model_file(site, "model.json"), "0.5", "0.9"),
    ".png) was altered": alter_photo,
    "tiny@champion is 2": lambda site: site.mlflow().set_registered_model_alias("tiny", "champion", "2"),
    "an author, and is not marked": forge_approval,
}


@pytest.mark.parametrize("says", TAMPERING)
def test_an_audit_names_what_was_tampered_with_and_mends_nothing(contested, says):
    TAMPERING[says](contested)
    for _ in range(2):
        done = contested.run("audit", "verify")
        assert done.status == 5
        assert any(says in fault for fault in done.value["faults"]), done.value


def test_an_unsigned_approval_is_a_forgery_once_keys_are_enrolled(contested, new_key):
    contested("reviewers", "add", REVIEWER, new_key("key")[1])
    forge_approval(contested, REVIEWER)
    assert "is not signed by a key of" in contested.run("audit", "verify").value["faults"][0]


def test_a_swapped_threshold_never_predicts(contested, delivery):
    contested.edit(model_file(contested, "model.json"), "0.5", "0.9")
    assert "was altered" in contested.refused(5, "predict", "tiny", delivery, "--out", "found")


def test_a_lost_ledger_does_not_start_a_new_chain(contested, tmp_path):
    (contested.root / ".linewarden/ledger.db").unlink()
    assert "lacks entry 7" in contested.refused(5, "ingest", "tiny", patches(tmp_path / "more", 1, seed=1))


def test_a_photo_is_traced_by_content_and_versions_are_compared(contested, delivery, tmp_path):
    more = patches(tmp_path / "more", 1, seed=1)
    write(more / "blue/fixed.png", (delivery / "red/0.png").read_bytes())
    contested("ingest", "tiny", more, "--split", "train")
    contested("withdraw", "tiny", delivery / "red/1.png", "--reason", "blurred")
    contested.run("retrain")
    changes = contested("diff", "tiny", 2, 3)
    assert changes["added"] == ["more/blue/0.png", "more/red/0.png"]
    assert (changes["removed"], changes["relabelled"]) == (["first/red/1.png"], ["first/red/0.png"])
    assert changes["settings"] == {"seed": [1, 0]}
    assert [(use["version"], use["split"]) for use in contested("lineage", "--photo", more / "red/0.png")["uses"]] == [
        (3, "train")
    ]
    assert {use["version"] for use in contested("lineage", "--photo", "first")["uses"]} == {1, 2, 3}
    assert contested("audit", "verify")["faults"] == []


def test_an_audit_whose_git_fails_is_never_consistent(contested):
    cut_and_wind_back(contested)
    write(contested.root / ".git/config", "[broken")
    assert "git log failed" in contested.refused(6, "audit", "verify")


def test_an_audit_with_no_git_history_says_so(contested):
    shutil.rmtree(contested.root / ".git")
    contested.git("init")
    assert "Git has no history of ledger.head" in contested.run("audit", "verify").value["faults"][0]


@pytest.fixture
def foreign(contested):
    """It belongs to another user of this host, and is set up for their group."""
    if os.geteuid():
        pytest.skip("Giving a folder away needs root.")
    contested.shell("chown", "-R", "4000:4000", ".")
    contested.shell("chmod", "-R", "g+rwXs", ".")
    return contested


def test_a_second_person_on_the_host_can_audit_and_approve(foreign):
    foreign.shell("linewarden", "approve", "tiny", 2, "--reason", "fine", actor=REVIEWER)
    assert foreign.shell("git", "-c", "safe.directory=*", "log", "-1", "--format=%s").stdout == "Approve tiny 2\n"
    written = [path for path in foreign.files() if not path.stat().st_uid and "objects" not in path.parts]
    assert {path.stat().st_mode & 0o060 for path in written} == {0o060}
    assert foreign("audit", "verify")["verdict"] == "consistent"
    sql(foreign, "DELETE FROM entries WHERE number = 8")
    (foreign.root / "ledger.head").unlink()
    assert "names entry 8" in foreign.run("audit", "verify").value["faults"][0]


def test_another_persons_repository_starts_no_program_of_theirs(foreign, tmp_path):
    foreign.git("config", "--file", ".git/config", "core.fsmonitor", f"touch {tmp_path}/ran")
    assert "safe.directory" in foreign.refused(6, "audit", "verify")
    foreign.approve(2)
    assert not (tmp_path / "ran").exists()


def test_a_self_approval_shows_the_policy_that_allowed_it(trained):
    trained.edit("gates.yaml", "self_approval: false", "self_approval: true")
    trained.approve(1, actor=ENGINEER)
    assert "self_approval: true" in trained.git("show", "HEAD:gates.yaml")
    trained.edit("gates.yaml", "self_approval: true", "self_approval: false")
    assert "allowed that then, and forbids it now" in trained("audit", "verify")["notes"][-1]
    trained.git("reset", "--hard", "HEAD~2")
    assert "taken out of git's history" in trained.run("audit", "verify").value["faults"][0]


def test_the_audit_reads_a_yes_as_the_approval_did(trained):
    trained.edit("gates.yaml", "self_approval: false", "self_approval: y")
    trained.approve(1, actor=ENGINEER)
    assert trained("audit", "verify")["faults"] == []


def test_a_self_approval_that_was_never_committed_is_a_fault_once_taken_back(release, trained):
    write(trained.root / "gates.yaml", "self_approval: true" + TINY_POLICY)
    release.run(trained, ("approve", "tiny", 1, "--reason", "mine"))
    assert trained("audit", "verify")["faults"] == []
    trained.git("checkout", "gates.yaml")
    assert "which the committed gates.yaml forbade" in trained.run("audit", "verify").value["faults"][0]


class FromTheFuture(Value):
    kind: ClassVar[str] = "finding"
    format: int = 2


@pytest.mark.parametrize("record", [FromTheFuture(), MirrorRepair(format=2, found=())])
def test_an_entry_of_a_newer_format_asks_for_an_upgrade(contested, record):
    Ledger(contested.workspace).append("tiny", lambda _: record)
    for command in (("status",), ("audit", "verify"), ("rollback", "tiny", "--to", "none", "--reason", "faulty")):
        assert "entry 8 was written by a newer Linewarden. Upgrade" in contested.refused(2, *command)
