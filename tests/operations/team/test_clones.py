"""People and workers in clones of their own, which share the servers and no folder."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile

import httpx
import pytest

from tasks.operations.survey.sample import render
from tests.drawing import patches
from tests.servers import Room, moved
from tests.sites import ENGINEER, REVIEWER, THIRD, Site

pytestmark = pytest.mark.servers
KILLED_INGEST = """
import os, sys
from linewarden.cli import main
from tasks.versioning import cache
cache.secure = lambda *_: os.kill(os.getpid(), 9)
main(["ingest", "tiny", sys.argv[1]])
"""
HOLDING = """
from pathlib import Path
from tasks.operations.opening import open_workspace
with open_workspace(Path.cwd()).working():
    print("held", flush=True)
    input()
"""


@pytest.fixture
def room(tmp_path):
    return Room.new(tmp_path)


def prefect(site, *arguments, **options):
    return site.shell("prefect", "--no-prompt", *arguments, **shared_prefect(site), **options)


def shared_prefect(site):
    return {"PREFECT_API_URL": os.environ["TEAM_PREFECT"], "PREFECT_HOME": str(site.root.parent / "prefect")}


def from_prefect(kind):
    return httpx.post(f"{os.environ['TEAM_PREFECT']}/{kind}/filter", trust_env=False, timeout=60).json()


def test_a_worker_retrains_a_reviewer_approves_and_an_auditor_reproduces(empty, room, delivery, tmp_path):
    empty("init", tmp_path / "engineer", "--team", room.file)
    engineer = Site(tmp_path / "engineer")
    shutil.copyfile(empty.root / "gates.yaml", engineer.root / "gates.yaml")
    engineer.workspace.commit(["gates.yaml"], "A policy for the tiny family")
    worker, reviewer, auditor = map(room.clone, ("worker", "reviewer", "auditor"))
    engineer("ingest", "tiny", delivery)
    engineer("schedule", "set", "--cron", "0 2 29 2 *", "--timezone", "Asia/Shanghai")
    prefect(engineer, "work-pool", "create", "--type", "process", "--overwrite", "linewarden")
    prefect(engineer, "deploy", "--all")
    request = json.dumps({"actor": ENGINEER, "flags": {"trials": 2}})
    prefect(engineer, "deployment", "run", "requested-retrain/requested-retrain", "--params", request)
    shutil.rmtree(engineer.root)
    log = prefect(
        worker, "worker", "start", "--pool", "linewarden", "--run-once", LINEWARDEN_WORKSPACE=str(worker.root)
    )
    assert worker.standing == (None, 1), log.stdout + log.stderr
    assert "tiny-v1" in worker.shell("git", "ls-remote", "--tags", "origin").stdout
    shutil.rmtree(worker.root)

    reviewer("review", "tiny", "--out", tmp_path / "page.html", actor=REVIEWER)
    assert (tmp_path / "page.html").read_text().count("data:image/jpeg") >= 4
    assert "is an author" in reviewer.refused(5, "approve", "tiny", 1, "--reason", "mine")
    reviewer.approve(1)
    assert not (reviewer.root / "data").exists()
    shutil.rmtree(reviewer.root)

    audit = auditor("audit", "verify", actor=THIRD)
    assert (audit["faults"], audit["checked"]["photos"]) == ([], 40)
    repeated = auditor.shell("linewarden", "audit", "reproduce", "tiny", 1, "--retrain", "--json", actor=THIRD)
    assert json.loads(repeated.stdout)["same_weights"]
    auditor("audit", "export", "tiny", 1, "--out", tmp_path / "bundle.zip", "--photos", actor=THIRD)
    assert auditor("audit", "verify", tmp_path / "bundle.zip")["faults"] == []
    assert sum(name.endswith(".png") for name in zipfile.ZipFile(tmp_path / "bundle.zip").namelist()) == 40
    assert len(auditor("lineage", "tiny")["tuning"]["trials"]) == 2
    assert dict(room.mlflow.get_registered_model("tiny").aliases) == {"champion": "1"}
    assert not list(auditor.root.glob(".linewarden/*.db"))
    zones = [
        timing["schedule"].get("timezone") for found in from_prefect("deployments") for timing in found["schedules"]
    ]
    assert zones == ["Asia/Shanghai"]

    runs = room.mlflow.search_runs([room.mlflow.get_experiment_by_name("tiny").experiment_id])
    written = [log, runs, auditor.history.entries, auditor.shell("git", "log", "--all", "-p").stdout]
    written += map(from_prefect, ("logs", "flow_runs", "task_runs", "deployments"))
    assert "validation accuracy" in str(from_prefect("logs"))
    assert not any(os.environ[name] in str(written) for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY"))


def test_a_single_host_moves_onto_the_servers_whole_and_back(contested, room, delivery, tmp_path):
    contested("retrain", "--set", "seed=1", "--trials", 2)
    before = contested.history.entries
    first = moved(contested, room)
    shutil.rmtree(first.root)
    clone = room.clone("clone")
    assert clone.history.entries == before
    assert clone("audit", "verify")["faults"] == []
    assert clone("audit", "reproduce", "tiny", 1)["same_scores"]
    champion = room.mlflow.get_model_version_by_alias("tiny", "champion")
    assert (champion.version, room.mlflow.get_run(champion.run_id).data.metrics["test_accuracy"]) == ("1", 1)
    loading = "import mlflow; mlflow.pyfunc.load_model('models:/tiny@champion')"
    clone.shell(sys.executable, "-c", loading, MLFLOW_TRACKING_URI=os.environ["TEAM_MLFLOW"])

    again = clone("retrain", "--set", "seed=1", "--trials", 2)["models"][0]
    assert (again["new"], {stage["name"]: stage["cached"] for stage in again["stages"]}["modern"]) == (False, True)
    assert len(clone.history.entries) == len(before)
    assert clone("retrain", "--set", "seed=2")["models"][0]["version"] == len(clone.history["tiny"].versions) > 2
    plain = room.clone("plain")
    plain.shell("dvc", "pull", "data.dvc")
    assert len(list(plain.root.glob("data/tiny/batches/*/*.png"))) == 40

    clone("backup", tmp_path / "team-backup")
    clone("restore", tmp_path / "team-backup", tmp_path / "alone")
    alone, standing = Site(tmp_path / "alone"), clone.history.entries
    assert (alone("audit", "verify")["faults"], alone.history.entries) == ([], standing)
    alone("rollback", "tiny", "--to", "none", "--reason", "only here")
    assert clone.history.entries == standing


def test_clones_take_turns_at_the_data_and_an_erasure_reaches_them_all(trained, room, delivery, tmp_path):
    one, other = moved(trained, room), room.clone("other")
    other("ingest", "tiny", patches(tmp_path / "second", 2, seed=1))
    one("ingest", "tiny", patches(tmp_path / "third", 2, seed=2), "--split", "test")
    assert other("gate", "tiny", 1)["passed"]
    photo = (delivery / "red/0.png").read_bytes()

    def copies():
        near = [path for site in (one, other) for path, content in site.files().items() if content == photo]
        return near + [name for name in room.storage.find(room.bucket_path) if room.storage.cat(name) == photo]

    assert len(copies()) == 5
    one("withdraw", "tiny", delivery / "red/0.png", "--erase", "--reason", "a person is in it")
    other("retrain")
    assert copies() == []
    assert len(list(other.root.glob("data/tiny/batches/*/*.png"))) == 47
    one("ingest", "tiny", delivery, "--readmit")
    audit = room.clone("auditor")("audit", "verify")
    assert (audit["faults"], audit["checked"]["photos"]) == ([], 48)


def test_the_lock_holds_across_clones_ends_with_a_kill_and_stops_no_decision(trained, room, tmp_path):
    one, other = moved(trained, room), room.clone("other")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDING], cwd=one.root, **pipes) as holder:
        assert holder.stdout.readline() == "held\n"
        command = ["linewarden", "ingest", "tiny", patches(tmp_path / "more", 1, seed=1), "--split", "train"]
        with subprocess.Popen(command, cwd=other.root, **pipes) as waiter:
            try:
                assert "Waiting for it to finish" in waiter.stdout.readline()
                room.clone("reviewer").approve(1)
                assert len(other.history["tiny"].data) == 1
            finally:
                holder.send_signal(signal.SIGKILL)
            assert waiter.wait(120) == 0
    assert (len(one.history["tiny"].data), one.standing) == (2, (1, None))


def test_decisions_from_clones_that_are_behind_merge_and_outlast_a_lost_git_server(contested, room):
    one, other = moved(contested, room), room.clone("other")
    one("reject", "tiny", 2, "--reason", "not yet", actor=REVIEWER)
    (room.folder / "origin.git").rename(room.folder / "away")
    assert "git lacks it" in other.run("rollback", "tiny", "--to", "none", "--reason", "faulty").text
    (room.folder / "away").rename(room.folder / "origin.git")
    assert one.standing == (None, None)
    one("gate", "tiny", 1)
    other.approve(1)
    assert other.shell("git", "status", "--porcelain", "--branch").stdout == "## main...origin/main\n"
    assert room.clone("auditor")("audit", "verify")["faults"] == []


def test_a_policy_that_a_teammate_changed_voids_the_report_in_every_clone(trained, room):
    one, other = moved(trained, room), room.clone("other")
    one.edit("gates.yaml", "least_samples: 4", "least_samples: 5")
    one.workspace.commit(["gates.yaml"], "Ask for more samples")
    assert "policy in gates.yaml changed" in other.refused(5, "approve", "tiny", 1, "--reason", "x", actor=REVIEWER)


def test_an_audit_reads_the_servers_and_not_its_own_copies(trained, room, delivery):
    one = moved(trained, room)
    photo = (delivery / "red/0.png").read_bytes()
    for name in room.storage.find(room.bucket_path):
        if name.endswith("model.json") or room.storage.cat(name) == photo:
            room.storage.pipe(name, b"other")
    faults = one.run("audit", "verify").value["faults"]
    assert ["tiny 1: The model" in faults[0], "(red/0.png) was altered" in faults[1]] == [True, True]


def test_an_ingest_that_was_killed_is_undone_though_a_teammate_came_between(trained, room, tmp_path):
    one, other = moved(trained, room), room.clone("other")
    lost = patches(tmp_path / "lost", 1, seed=1)
    assert one.shell(sys.executable, "-c", KILLED_INGEST, lost, check=False).returncode == -signal.SIGKILL
    other("ingest", "tiny", patches(tmp_path / "kept", 1, seed=2))
    one("ingest", "tiny", patches(tmp_path / "later", 1, seed=3))
    assert {path.parent.name for path in one.root.glob("data/tiny/batches/*/*.png")} == {"first", "kept", "later"}
    assert room.clone("auditor")("audit", "verify")["checked"]["photos"] == 44


def test_a_restorers_pictures_reach_a_reviewers_clone(trained, room, tmp_path):
    one = moved(trained, room)
    one("ingest", "raindrop", render("raindrop", tmp_path / "pairs", 8))
    one.refused(4, "retrain", "raindrop", "--preset", "smoke", "--recipe", "modern")
    pages = [tmp_path / f"{name}.html" for name in ("near", "far")]
    for site, page in zip((one, room.clone("reviewer")), pages, strict=True):
        site("review", "raindrop", "--out", page)
    near, far = (re.findall(r"data:image/jpeg[^\"]+", page.read_text()) for page in pages)
    assert (far, len(far) >= 2) == (near, True)


@pytest.mark.parametrize("variable", ["PGPASSWORD", "AWS_SECRET_ACCESS_KEY"])
def test_a_move_that_fails_says_why_without_the_password_and_can_be_made_again(trained, room, variable):
    trained("backup", room.folder / "backup")
    command = "linewarden", "restore", room.folder / "backup", room.folder / "first", "--team", room.file
    done = trained.shell(*command, check=False, **{variable: "mistyped-secret"})
    assert (done.returncode, "cannot be used" in done.stderr, "mistyped-secret" in done.stderr) == (6, True, False)
    trained(*command[1:])
    assert "is not empty. To join" in trained.refused(2, *command[1:3], room.folder / "second", "--team", room.file)
