import json
import os
import queue
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest

from tasks.promotion.records import Scheduling
from tasks.unattended import inbox
from tests.drawing import save, write
from tests.sites import THIRD


@pytest.fixture
def listener():
    notices = queue.Queue()

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret-path", notices
        server.shutdown()


def test_a_real_server_turns_a_dropped_delivery_into_a_challenger_and_a_notice(empty, delivery, listener):
    url, notices = listener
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
    assert "Asia/Shanghai" in [deployment["schedules"][0]["schedule"]["timezone"] for deployment in deployments]
    assert {artifact["key"] for artifact in artifacts} == {"validation", "gates"}
    assert psutil.wait_procs(family, timeout=20)[1] == []
    assert empty.standing == (None, 1)
    assert empty("lineage", "tiny", 1)["authors"] == [THIRD]
    assert "secret-path" not in empty.shell("git", "log", "-p").stdout + "".join(e.body for e in empty.history.entries)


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
    assert inbox.due_families(workspace, Scheduling(enough=3)) == {}
    inbox.note_attempt(workspace, due := inbox.due_families(workspace, Scheduling(enough=2)))
    assert (list(due), inbox.due_families(workspace, Scheduling(enough=2))) == (["tower"], {})


LABELS = "file,label\na.jpg,normal\nb.png,normal\n"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--cron", "0 2 * * 0"], "--timezone"),
        (["--cron", "0 25 * * 0", "--timezone", "UTC"], "is not a schedule"),
        (["--cron", "0 2 * * 0", "--timezone", "Asia/Shangai"], "asia/shanghai"),
        (["--watch", "--notify", "me@example.org"], "webhook"),
    ],
)
def test_a_wrong_schedule_is_refused(empty, options, says):
    assert says in empty.refused(2, "schedule", "set", *options)


def test_one_familys_failure_leaves_the_others_to_finish(trained, tmp_path):
    trained("ingest", "tower", save(tmp_path / "one/normal/a.jpg").parents[1])
    done = trained.run("retrain")
    assert (done.status, done.value["failures"][0]["family"], done.value["models"][0]["family"]) == (3, "tower", "tiny")
