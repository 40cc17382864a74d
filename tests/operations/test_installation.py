"""What a user meets round the commands: upgrades, the network, and the shell."""

import json
import os
import sys
from pathlib import Path

import pytest

from tasks.operations.survey.sample import render
from tests.drawing import write
from tests.releases import RELEASES, ROOT, Release
from tests.sites import REVIEWER, TINY_POLICY, Site


@pytest.fixture
def guarded(tmp_path):
    log = write(tmp_path / "attempts", "")
    return {"PYTHONPATH": f"{ROOT / 'tests/guard'}{os.pathsep}{os.environ['PYTHONPATH']}", "GUARD_LOG": str(log)}


def test_the_guard_blocks_and_records(nowhere, guarded):
    event = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 443))"
    assert "The guard stopped" in nowhere.shell(sys.executable, "-c", event, check=False, **guarded).stderr
    assert "socket.connect 192.0.2.1" in Path(guarded["GUARD_LOG"]).read_text()


@pytest.mark.slow
def test_nothing_reaches_beyond_loopback(empty, delivery, guarded):
    for command in (("ingest", "tiny", delivery), ("retrain", "--trials", 1)):
        empty.shell("linewarden", *command, PREFECT_API_URL="", **guarded)
    assert (empty.standing, Path(guarded["GUARD_LOG"]).read_text()) == ((None, 1), "")


@pytest.mark.parametrize(("typed", "offered"), [("ret", "retrain"), ("approve t", "tower"), ("audit v", "verify")])
def test_the_shell_completes(nowhere, typed, offered):
    words = {"COMP_WORDS": f"linewarden {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert offered in nowhere.shell("linewarden", _LINEWARDEN_COMPLETE="complete_bash", **words).stdout.split()


def predictions(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.slow
def test_what_a_release_stored_opens_whole(prefect, nowhere, delivery, tmp_path, commit):
    Release.unpack(commit, tmp_path / "release").run(
        nowhere,
        ("init", "site"),
        ("cd", "site"),
        ("sh", f"echo '{TINY_POLICY}' >> gates.yaml"),
        ("ingest", "tiny", delivery),
        ("retrain", "--trials", 2),
        ("schedule", "set", "--watch", "--notify", "slack-webhook/ops"),
        ("as", REVIEWER),
        ("approve", "tiny", 1, "--reason", "fine"),
        ("predict", "tiny", delivery, "--out", "../then"),
        ("audit", "export", "tiny", 1, "--out", "../bundle.zip"),
        ("backup", "../backup"),
    )

    site = Site(tmp_path / "site")
    nowhere("restore", "backup", "restored")
    for place, *bundle in ((site,), (Site(tmp_path / "restored"),), (nowhere, "bundle.zip")):
        assert place("audit", "verify", *bundle)["faults"] == []
    site("predict", "tiny", delivery, "--out", "../now")
    for then, now in zip(predictions(tmp_path / "then"), predictions(tmp_path / "now"), strict=True):
        assert then.items() <= now.items()
    assert (len(site("lineage", "tiny")["tuning"]["trials"]), site("schedule", "show")["notifies"]) == (2, True)
    assert site("retrain", "--set", "seed=1")["models"][0]["version"] == 2
    site.approve(2)


@pytest.mark.slow
def test_a_released_detector_keeps_its_boxes_and_its_workspace_is_told_what_it_lacks(
    prefect, nowhere, release, tmp_path
):
    photos = render("insulator", tmp_path / "photos", 12)
    release.run(
        nowhere,
        ("init", "site"),
        ("cd", "site"),
        ("sh", "sed -i 's/ap50: 0.[0-9]*/ap50: 0/g; s/\\(least_[a-z]*\\): [0-9]*/\\1: 1/' gates.yaml"),
        ("ingest", "insulator", photos),
        ("retrain", "insulator", "--preset", "smoke", "--recipe", "modern"),
        ("predict", "insulator", photos, "--version", 1, "--out", "../then"),
    )
    site = Site(tmp_path / "site")
    site("predict", "insulator", photos, "--version", 1, "--out", "../now")
    then, now = ([line["boxes"] for line in predictions(tmp_path / name)] for name in ("then", "now"))
    assert any(then)
    assert now == then
    assert "`fault_recall: 0.8` to its floors" in " ".join(site.run("gate", "insulator", 1, as_json=False).text.split())
