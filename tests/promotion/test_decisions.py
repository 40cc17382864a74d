import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.drawing import patches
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
