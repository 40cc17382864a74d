import os
import pty
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.drawing import patches, write
from tests.sites import ENGINEER, REVIEWER, THIRD

APPROVE = ("approve", "tiny", "1", "--reason", "fine")
KILLED_APPROVAL = """
import os
from linewarden.cli import main
from tasks.registry import mirror
mirror.mirror = lambda *_, **__: os.kill(os.getpid(), 9)
main(["approve", "tiny", "2", "--reason", "fine"])
"""


def test_no_author_approves_unless_working_alone(trained):
    assert "self_approval: true" in trained.refused(5, *APPROVE, actor=ENGINEER.upper())
    trained.edit("gates.yaml", "self_approval: false", "self_approval: true")
    assert trained(*APPROVE)["self_approved"]
    assert "self-approved" in trained("status", as_json=False)
    assert "self-approved" in trained("lineage", "tiny", as_json=False)
    assert trained.aliases() == {"champion": 1}


def test_whoever_changed_the_policy_is_an_author(trained):
    trained.edit("gates.yaml", "accuracy: 0.9", "accuracy: 0.1")
    assert "the policy in gates.yaml changed" in trained.refused(5, *APPROVE, actor=REVIEWER)
    trained("gate", "tiny", 1, actor=REVIEWER)
    assert "is an author" in trained.refused(5, *APPROVE, actor=REVIEWER)
    trained(*APPROVE, actor=THIRD)


def test_whoever_changed_the_settings_is_an_author_but_not_for_a_comment(trained):
    commit = "git", "-c", "user.name=x", "-c", "user.email=x@example.org", "commit", "-am", "edit"
    trained.edit("params.yaml", "seed: 0", "seed: 5")
    trained.shell(*commit, actor=THIRD)
    trained.edit("params.yaml", "seed: 5", "seed: 5 # lucky")
    trained.shell(*commit, actor=REVIEWER)
    trained("retrain")
    assert trained("lineage", "tiny", 2)["authors"] == [ENGINEER, THIRD]
    assert "superseded" in trained.refused(5, *APPROVE, actor=REVIEWER)


def test_a_worse_candidate_is_stopped_even_above_the_floor(contested):
    contested.edit("gates.yaml", "accuracy: 0.9", "accuracy: 0")
    done = contested.run("retrain", "--set", "tiny.modern.contrary=true")
    (failed,) = [gate for gate in done.value["models"][0]["gates"] if not gate["passed"]]
    assert (done.status, failed["name"], failed["reason"].split()[0]) == (4, "champion", "Worse.")
    assert "failed its gates" in contested.refused(5, "approve", "tiny", 3, "--reason", "please", actor=REVIEWER)
    assert contested.standing == (1, 2)


def test_new_test_photos_void_a_report_but_never_a_promotion(contested, tmp_path):
    contested("ingest", "tiny", patches(tmp_path / "more", 2, seed=1), "--split", "test")
    refusal = contested.refused(5, "approve", "tiny", 2, "--reason", "fine", actor=REVIEWER)
    assert "test photos or their labels changed" in refusal
    assert "linewarden gate tiny 2" in refusal
    assert contested.standing[0] == 1


def test_a_changed_champion_voids_a_report(contested):
    contested("rollback", "tiny", "--to", "none", "--reason", "faulty")
    assert "champion changed from 1 to none" in contested.refused(5, "approve", "tiny", 2, "--reason", "x", actor=THIRD)


def test_a_rejected_version_must_be_gated_anew(trained):
    trained("reject", "tiny", 1, "--reason", "not yet", actor=REVIEWER)
    assert "rejected" in trained.refused(5, *APPROVE, actor=REVIEWER)
    trained("retrain")
    assert trained.standing == (None, None)
    trained("gate", "tiny", 1)
    trained.approve(1)


def test_rollback_and_the_champion_of_each_moment(contested):
    first = datetime.now(UTC).isoformat()
    contested.approve(2)
    second = datetime.now(UTC).isoformat()
    assert contested("rollback", "tiny", "--reason", "false alarms")["version"] == 1
    assert contested.aliases() == {"champion": 1}
    assert "rolled back" in contested.refused(5, "rollback", "tiny", "--to", 2, "--reason", "undo")
    times = "2020-01-01", first, second, datetime.now().isoformat()
    assert [contested("lineage", "tiny", "--at", time)["version"] for time in times] == [None, 1, 2, 1]
    assert "local time" in contested("lineage", "tiny", "--at", "2020-01-01", as_json=False)


def test_the_margin_holds_against_former_champions_too(contested):
    contested.approve(2)
    gates = contested("retrain", "--set", "seed=2")["models"][0]["gates"]
    assert "version 1" in next(gate["reason"] for gate in gates if gate["name"] == "best former champion")


def test_of_two_approvals_at_once_one_wins(trained):
    racers = [
        subprocess.Popen(["env", f"GIT_AUTHOR_EMAIL={actor}", "linewarden", *APPROVE], cwd=trained.root)
        for actor in (REVIEWER, THIRD)
    ]
    assert sorted(racer.wait() for racer in racers) == [0, 5]
    assert len(trained("lineage", "tiny")["decisions"]) == 1


def test_decisions_do_not_wait_for_training(trained):
    with trained.workspace.working():
        trained.shell("timeout", 100, "linewarden", *APPROVE, actor=REVIEWER)
    assert trained.standing == (1, None)


def test_a_kill_before_mlflow_leaves_one_champion_and_the_next_writer_mends_the_alias(contested):
    assert contested.shell(sys.executable, "-c", KILLED_APPROVAL, actor=REVIEWER, check=False).returncode == -9
    assert contested.standing == (2, None)
    assert contested.aliases() == {"champion": 1, "challenger": 2}
    contested("retrain", "--set", "seed=1")
    assert contested.aliases() == {"champion": 2}
    assert "tiny@champion is 1" in contested.history.entries[-1].record.found[0]


def test_once_a_key_is_enrolled_decisions_are_signed(trained, new_key):
    (key, public), (other_key, other_public) = new_key("reviewer"), new_key("third")
    trained("reviewers", "add", REVIEWER, public)
    assert "no enrolled key" in trained.refused(5, *APPROVE, "--key", other_key, actor=THIRD)
    assert "not a key that is enrolled" in trained.refused(5, *APPROVE, "--key", other_key, actor=REVIEWER)
    assert "no enrolled key" in trained.refused(
        5, "reviewers", "add", THIRD, other_public, "--key", other_key, actor=THIRD
    )
    assert "already enrolled" in trained.refused(5, "reviewers", "add", THIRD, public, "--key", key, actor=REVIEWER)
    trained("reviewers", "add", THIRD, other_public, "--key", key, actor=REVIEWER)

    trained.edit("gates.yaml", "approvals: 1", "approvals: 2")
    trained("gate", "tiny", 1)
    assert trained.approve(1, "--key", key)["awaits_more"]
    trained.edit("gates.yaml", "approvals: 2", "approvals: 1")
    assert "policy in gates.yaml changed" in trained.refused(5, *APPROVE, "--key", key, actor=REVIEWER)
    trained.edit("gates.yaml", "approvals: 1", "approvals: 2")
    assert "already approved" in trained.refused(5, *APPROVE, "--key", key, actor=REVIEWER)
    assert trained.standing == (None, 1)
    trained.approve(1, "--key", other_key, actor=THIRD)
    assert trained.standing == (1, None)

    trained("reviewers", "remove", REVIEWER, "--reason", "left", "--key", other_key, actor=THIRD)
    assert "last reviewer" in trained.refused(5, "reviewers", "remove", THIRD, "--reason", "x", actor=THIRD)
    trained("reviewers", "recover", new_key("spare")[1], "--reason", "laptop lost", actor=THIRD)
    assert any("laptop lost" in note for note in trained("audit", "verify")["notes"])


@pytest.mark.parametrize("reason", ["", "  "])
def test_a_decision_needs_a_reason(trained, reason):
    assert "needs a reason" in trained.refused(2, "approve", "tiny", 1, "--reason", reason, actor=REVIEWER)


def test_a_decision_that_git_cannot_commit_says_that_it_is_done(contested):
    write(contested.root / ".git/index.lock", "")
    done = contested.run("approve", "tiny", 2, "--reason", "fine", actor=REVIEWER)
    assert (done.status, "git lacks it" in done.text, contested.aliases()) == (0, True, {"champion": 2})
    assert contested("rollback", "tiny", "--reason", "faulty")["version"] == 1
    (contested.root / ".git/index.lock").unlink()
    contested("gate", "tiny", 2)
    assert contested.git("status", "--porcelain") == ""


@pytest.mark.parametrize("rejected", [False, True])
def test_a_former_champion_that_is_gated_again_keeps_its_approval(contested, rejected):
    contested.approve(2, actor=THIRD)
    contested("gate", "tiny", 1)
    if rejected:
        contested("reject", "tiny", 1, "--reason", "version 2 is better")
    contested("rollback", "tiny", "--reason", "faulty")
    model = contested("lineage", "tiny")
    assert (model["version"], model["approved_by"]) == (1, REVIEWER)
    assert contested("audit", "verify")["faults"] == []


def test_gating_a_champion_under_a_new_policy_does_not_change_who_made_it(contested):
    contested.edit("gates.yaml", "least_samples: 4", "least_samples: 5")
    contested("gate", "tiny", 1, actor=REVIEWER)
    assert contested("lineage", "tiny", 1)["authors"] == [ENGINEER]


def test_an_approver_who_was_removed_before_the_promotion_is_not_named(trained, new_key):
    keys = {name: new_key(name) for name in (REVIEWER, THIRD, "fourth@example.org")}
    for name, (_, public) in keys.items():
        trained("reviewers", "add", name, public, "--key", keys[REVIEWER][0], actor=REVIEWER)
    trained.edit("gates.yaml", "approvals: 1", "approvals: 2")
    trained("gate", "tiny", 1)
    trained.approve(1, "--key", keys[REVIEWER][0])
    trained("reviewers", "remove", REVIEWER, "--reason", "left", "--key", keys[THIRD][0], actor=THIRD)
    for name in (THIRD, "fourth@example.org"):
        trained.approve(1, "--key", keys[name][0], actor=name)
    assert trained("lineage", "tiny")["approved_by"] == f"{THIRD}, fourth@example.org"


def test_no_file_in_the_workspace_stands_in_for_a_gates_scores(prefect, ingested):
    ingested.refused(4, "retrain", "--set", "tiny.modern.contrary=true")
    for path, content in ingested.files().items():
        if b'"right": false' in content and "store" not in path.parts:
            path.write_bytes(content.replace(b'"right": false', b'"right": true'))
    assert ingested.run("gate", "tiny", 1).value["metrics"]["accuracy"] == 0


@pytest.mark.parametrize("setting", ["3AA5C34371567BD2", "key::{public}", "{other}"])
def test_an_enrolled_key_signs_whatever_git_signs_commits_with(trained, new_key, tmp_path, monkeypatch, setting):
    (tmp_path / ".ssh").mkdir()
    public = new_key(".ssh/id_ed25519")[1]
    monkeypatch.setenv("HOME", str(tmp_path))
    trained("reviewers", "add", REVIEWER, public)
    trained.git("config", "user.signingkey", setting.format(public=public.read_text().strip(), other=new_key("b")[0]))
    assert trained.approve(1)["signed"]


def test_a_passphrase_is_asked_for_on_the_terminal_though_there_is_a_display(trained, new_key):
    key, public = new_key("reviewer")
    trained.shell("ssh-keygen", "-p", "-N", "open sesame", "-f", key)
    trained("reviewers", "add", REVIEWER, public)
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", "--wait", "linewarden", *APPROVE, "--key", key]
    variables = os.environ | {"DISPLAY": ":99", "SSH_ASKPASS": "/bin/false", "GIT_AUTHOR_EMAIL": REVIEWER}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, cwd=trained.root, env=variables, **streams) as approving:
        assert b"Enter passphrase" in os.read(keyboard, 1000)
        os.write(keyboard, b"open sesame\n")
    assert (approving.returncode, trained.standing) == (0, (1, None))
