import errno
import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from tasks.ledger.chain import Ledger
from tasks.ledger.records import Scheduling
from tasks.operations.scheduling import inbox
from tasks.operations.scheduling.schedule import Notice
from tests.drawing import save, write
from tests.listening import listening
from tests.sites import THIRD


@pytest.fixture
def listener():
    with listening() as hook:
        yield hook


@pytest.mark.slow
def test_a_real_server_turns_a_dropped_delivery_into_a_challenger_and_a_notice(empty, delivery, listener):
    url = listener.url
    notices = listener.accepted
    timing = "--cron", "0 2 * * 0", "--timezone", "asia/shanghai", "--every", 5, "--quiet", 0, "--enough", 40
    empty("schedule", "set", "--watch", *timing, "--notify", url, actor=THIRD)
    write(empty.root / "flows.py", "raise SystemExit('the user\\'s own file was imported')")
    shutil.copytree(delivery, empty.root / "inbox/tiny/monday")
    save(empty.root / "inbox/insulator/unlabelled/a.jpg")
    command, variables = (
        ["linewarden", "schedule", "serve", "--port", "0", "--json"],
        os.environ | {"PREFECT_API_URL": ""},
    )
    with subprocess.Popen(command, cwd=empty.root, env=variables, stdout=subprocess.PIPE) as serving:
        try:
            api = json.loads(b"".join(serving.stdout.readline() for _ in range(3)))["url"] + "/api"
            subjects = [notices.get(timeout=240)["subject"] for _ in range(2)]
            assert "already being served" in empty.shell(*command, check=False).stderr
            deployments, artifacts = (
                httpx.post(f"{api}/{kind}/filter", trust_env=False, timeout=60).json()
                for kind in ("deployments", "artifacts")
            )
            empty.edit("params.yaml", "seed: 0", "sed: 0")
            save(empty.root / "inbox/tiny/tuesday/red/a.jpg")
            crash = notices.get(timeout=240)
            family = psutil.Process(serving.pid).children(recursive=True)
        finally:
            serving.terminate()
    assert subjects == ["The delivery insulator/unlabelled waits for labels", "tiny 1 waits for review"]
    assert (crash["subject"], "unknown key 'sed'" in crash["body"]) == ("A run of watch-inbox crashed", True)
    assert "Asia/Shanghai" in [one["schedule"]["timezone"] for found in deployments for one in found["schedules"]]
    assert {artifact["key"] for artifact in artifacts} >= {"validation-tiny", "validation-insulator", "gates-tiny"}
    assert psutil.wait_procs(family, timeout=20)[1] == []
    assert empty.standing == (None, 1)
    assert empty("lineage", "tiny", 1)["authors"] == [THIRD]
    assert "secret-path" not in empty.shell("git", "log", "-p").stdout + "".join(e.body for e in empty.history.entries)


@pytest.mark.slow
def test_a_server_sends_what_waits_although_no_retrain_is_due(empty, listener):
    from tasks.operations.scheduling import outbox

    empty("schedule", "set", "--cron", "0 2 29 2 *", "--timezone", "UTC", "--every", 1, "--notify", listener.url)
    outbox.post(empty.workspace, Notice("Kept", "through an outage"))
    listener.status = 503
    command = ["linewarden", "schedule", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=empty.root, env=os.environ | {"PREFECT_API_URL": ""}) as serving:
        try:
            listener.refused.get(timeout=240)
            listener.status = 200
            assert listener.accepted.get(timeout=60)["subject"] == "Kept"
        finally:
            serving.terminate()
    assert (serving.returncode, listener.take()) == (0, [])


def test_a_delivery_waits_until_it_is_copied_and_is_reported_once(empty):
    workspace, photo = empty.workspace, save(empty.root / "inbox/tower/card/a.jpg")
    assert inbox.ready_deliveries(workspace, quiet=60) == {}
    outcomes = []
    for step in (
        lambda: None,
        lambda: save(photo.with_name("b.png")),
        lambda: write(photo.with_name("labels.csv"), LABELS),
    ):
        step()
        ((name, fingerprint),) = inbox.ready_deliveries(workspace, quiet=0).items()
        _, notice, outcome = inbox.take_in(workspace, name)
        inbox.remember(workspace, name, fingerprint, outcome)
        outcomes.append((outcome, bool(notice)))
        assert inbox.ready_deliveries(workspace, quiet=0) == {}
    assert outcomes == [("waits for labels", True), ("waits for labels", False), ("ingested", False)]
    assert inbox.due_models(workspace, Scheduling(enough=3)) == {}
    inbox.note_attempt(workspace, due := inbox.due_models(workspace, Scheduling(enough=2)))
    assert (list(due), inbox.due_models(workspace, Scheduling(enough=2))) == (["tower"], {})


def look(workspace):
    notices = []
    for name, fingerprint in inbox.ready_deliveries(workspace, quiet=0).items():
        _, notice, outcome = inbox.take_in(workspace, name)
        inbox.remember(workspace, name, fingerprint, outcome)
        notices += [notice.subject] if notice else []
    return notices


def test_a_delivery_that_cannot_be_read_is_told_once_and_tried_again(empty, monkeypatch):
    card = save(empty.root / "inbox/tower/card/normal/a.jpg").parents[1]
    save(empty.root / "inbox/tower/later/b.jpg")
    scandir = os.scandir

    def failing(path="."):
        if str(path) == str(card):
            raise OSError(errno.EIO, "Input/output error", str(path))
        return scandir(path)

    with monkeypatch.context() as disk:
        disk.setattr(os, "scandir", failing)
        told = ["The delivery tower/card cannot be read", "The delivery tower/later waits for labels"]
        assert (look(empty.workspace), look(empty.workspace)) == (told, [])
    assert (look(empty.workspace), len(empty.history["tower"].data)) == ([], 1)


def test_an_inbox_on_a_share_that_is_gone_is_not_an_empty_one(empty, tmp_path):
    shutil.rmtree(empty.root / "inbox", ignore_errors=True)
    assert look(empty.workspace) == []
    (empty.root / "inbox").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError):
        look(empty.workspace)


def test_a_folder_whose_name_is_not_utf8_is_refused_once(empty):
    save(empty.root / "inbox/tower" / os.fsdecode(b"caf\xe9") / "normal/a.jpg")
    assert (look(empty.workspace), look(empty.workspace)) == (["The delivery tower/caf\\xe9 was refused"], [])


LABELS = "file,label\na.jpg,normal\nb.png,normal\n"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--cron", "0 2 * * 0"], "--timezone"),
        (["--cron", "0 25 * * 0", "--timezone", "UTC"], "is not a schedule"),
        (["--cron", "0 2 * * 0", "--timezone", "Asia/Shangai"], "asia/shanghai"),
        (["--cron", "0 2 * * 5L", "--timezone", "UTC"], "write L5"),
        (["--cron", "0 2 30 2 1", "--timezone", "UTC"], "no day on which it fires"),
        (["--cron", "R(0-5) 2 * * *", "--timezone", "UTC"], "no fixed time"),
        (["--watch", "--notify", "me@example.org"], "webhook"),
        (["--watch", "--notify", "https://oapi.dingtalk.com/robot/send"], "copied whole"),
        (["--watch", "--notify", "slak://a/b/c"], "copied whole"),
    ],
)
def test_a_wrong_schedule_is_refused(empty, options, says):
    assert says in empty.refused(2, "schedule", "set", *options)
    assert empty("schedule", "show") is None


def test_the_next_time_is_the_one_at_which_prefect_fires(empty):
    """Prefect takes the first seven days or a Sunday. Other parsers take the first Sunday."""
    now = datetime.now(UTC)
    days = (now.replace(hour=2, minute=0, second=0, microsecond=0) + timedelta(days=days) for days in range(9))
    expected = next(day for day in days if day > now and (day.day <= 7 or day.weekday() == 6))
    shown = empty("schedule", "set", "--cron", "0 2 1-7 * */7", "--timezone", "UTC")
    assert datetime.fromisoformat(shown["next"]) == expected


def test_a_stored_schedule_that_prefect_cannot_serve_says_so_and_can_be_replaced(empty):
    Ledger(empty.workspace).append("", lambda _: Scheduling(cron="0 2 * * 5L"))
    shown = empty("schedule", "show")
    assert (shown["next"], "write L5" in shown["cron_fault"]) == (None, True)
    assert "cannot be served" in empty.refused(2, "schedule", "serve", "--port", 0)
    shown = empty("schedule", "set", "--cron", "0 2 * * L5", "--timezone", "Asia/Shanghai")
    assert f"{datetime.fromisoformat(shown['next']):%a %H:%M %z}" == "Fri 02:00 +0800"


def test_one_familys_failure_leaves_the_others_to_finish(trained, tmp_path):
    trained("ingest", "tower", save(tmp_path / "one/normal/a.jpg").parents[1])
    done = trained.run("retrain")
    assert (done.status, done.value["failures"][0]["family"], done.value["models"][0]["family"]) == (3, "tower", "tiny")
