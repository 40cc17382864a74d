"""No notice is lost, none is sent twice, and none gives an address away. Every request goes to loopback."""

import json
import logging
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partialmethod
from urllib.parse import urlsplit

import pytest
import requests

from flows import notify
from tasks.core.errors import ServiceError
from tasks.ledger.chain import Ledger
from tasks.ledger.records import Scheduling
from tasks.operations.scheduling.schedule import Notice
from tasks.promotion import candidates
from tests.drawing import save, write
from tests.listening import listening

SLACK = "https://hooks.slack.com/services/T1/B1/Secret1"
TEAMS = (
    "https://prod-1.westus.logic.azure.com:443/workflows/ab12/triggers/manual/paths/invoke"
    "?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=Secret1"
)
DINGTALK = "https://oapi.dingtalk.com/robot/send?access_token=Secret1"
WECOM = "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=Secret1"
FEISHU = "https://open.feishu.cn/open-apis/bot/v2/hook/Secret1"
LARK = "https://open.larksuite.com/open-apis/bot/v2/hook/Secret1"
ODD_NAME = '<!channel> <at user_id="all">x</at> @all [a](b) *c* _d_ `e` {{name}} DJI_0001.JPG'


@pytest.fixture
def hook():
    with listening() as webhook:
        yield webhook


@pytest.fixture
def services(hook, monkeypatch):
    """Sends Apprise's requests to the loopback webhook instead, and lists the addresses that they were meant for."""
    meant = []
    send = requests.adapters.HTTPAdapter.send

    def to_loopback(adapter, request, **options):
        meant.append(request.url)
        request.url = hook.url
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_loopback)
    return meant


def watch(site, target):
    site("schedule", "set", "--watch", "--quiet", 0, "--enough", 1000, "--notify", target)


def waiting(site):
    shown = site("schedule", "show")
    return shown["notices_waiting"], shown["notice_fault"]


def gate_again(site, **changes):
    """Only the ledger's entry, as a run leaves it that is killed the moment after."""
    report = site.history["tiny"].version(1).report
    Ledger(site.workspace).append("tiny", lambda _: report.model_copy(update=changes))


def test_an_outage_delays_notices_in_order_and_crashes_no_run(prefect, empty, hook):
    from flows.unattended import watch_inbox

    watch(empty, hook.url)
    hook.status = 500
    for name in ("monday", "friday"):
        save(empty.root / "inbox/tower" / name / "a.jpg")
        assert watch_inbox(str(empty.root), return_state=True).is_completed()
    assert waiting(empty) == (2, "The webhook answered with HTTP 500.")
    assert "2 notices wait" in empty("schedule", "show", as_json=False)
    hook.status = 200
    watch_inbox(str(empty.root))
    assert hook.subjects() == [f"The delivery tower/{name} waits for labels" for name in ("monday", "friday")]
    assert waiting(empty) == (0, None)


def test_a_gate_report_is_told_although_mlflow_failed_after_it(prefect, trained, hook, monkeypatch):
    from flows.unattended import scheduled_retrain

    def outage(*_):
        raise ServiceError("MLflow does not answer.")

    watch(trained, hook.url)
    trained.edit("gates.yaml", "accuracy: 0.9", "accuracy: 0.8")
    monkeypatch.setattr(candidates, "_log_report", outage)
    scheduled_retrain(str(trained.root))
    assert hook.subjects() == ["tiny 1 waits for review"]


def test_an_upgraded_workspace_is_told_only_of_new_reports_and_once_by_many_senders(trained, hook):
    Ledger(trained.workspace).append("", lambda _: Scheduling(watch=True))
    write(trained.workspace.state / "notify", hook.url)
    notify.send_waiting(trained.workspace)
    assert hook.take() == []
    gate_again(trained)
    assert waiting(trained) == (1, None)
    notify.send_waiting(trained.workspace, grace=timedelta(minutes=1))
    assert hook.take() == []
    with ThreadPoolExecutor(4) as senders:
        list(senders.map(notify.send_waiting, [trained.workspace] * 4))
    assert hook.subjects() == ["tiny 1 waits for review"]


def test_reports_that_were_overtaken_are_no_news(trained, hook):
    watch(trained, hook.url)
    for passed in (False, True, False):
        gate_again(trained, passed=passed)
    notify.send_waiting(trained.workspace)
    assert hook.subjects() == ["tiny 1 failed its gates"]


def test_a_kill_while_sending_loses_nothing(empty, hook):
    watch(empty, hook.url)
    killed = """
import os, pathlib
from tasks.operations.scheduling import outbox
from tasks.operations.opening import open_workspace, workspace_at
workspace = open_workspace(pathlib.Path.cwd())
outbox.post(workspace, outbox.Notice("Kept", "through a kill"))
outbox.send_waiting(workspace, lambda _: os.kill(os.getpid(), 9))
"""
    assert subprocess.run([sys.executable, "-c", killed], cwd=empty.root).returncode == -9
    assert empty("schedule", "test") == {"sent": True}
    assert hook.subjects() == ["A test of notices", "Kept"]


def test_a_broken_ledger_does_not_silence_the_notice_of_it(empty, hook):
    watch(empty, hook.url)
    write(empty.root / "ledger.head", "99 gone")
    notify.notify(empty.workspace, Notice("A run crashed", "The ledger was cut short: caf\udce9"))
    assert hook.subjects() == ["A run crashed"]


def test_a_late_notice_says_its_time_and_a_newer_format_is_kept(empty, hook):
    watch(empty, hook.url)
    kept = {"format": 2, "id": "a", "time": "2020-01-02T03:04:00Z", "subject": "Old", "body": "news"}
    file = write(empty.workspace.state / "notices/a.json", json.dumps(kept))
    notify.send_waiting(empty.workspace)
    count, fault = waiting(empty)
    assert (count, "newer Linewarden" in fault) == (None, True)
    write(file, json.dumps(kept | {"format": 1}))
    notify.send_waiting(empty.workspace)
    assert [message["body"] for message in hook.take()] == ["(Delayed from 2020-01-02 03:04 UTC.) news"]


@pytest.mark.parametrize(
    ("address", "host", "field", "accepts", "refuses"),
    [
        (SLACK, "hooks.slack.com", "attachments", b"ok", b"no_service"),
        (TEAMS, "prod-1.westus.logic.azure.com", "attachments", b"", None),
        (DINGTALK, "oapi.dingtalk.com", "msgtype", b'{"errcode": 0}', b'{"errcode": 310000}'),
        (f"{DINGTALK}&secret=SEC1", "oapi.dingtalk.com", "msgtype", b'{"errcode": 0}', b'{"errcode": 310000}'),
        (WECOM, "qyapi.weixin.qq.com", "msgtype", b'{"errcode": 0}', b'{"errcode": 93000}'),
        ("wecombot://Secret1", "qyapi.weixin.qq.com", "msgtype", b'{"errcode": 0}', b'{"errcode": 93000}'),
        (FEISHU, "open.feishu.cn", "msg_type", b'{"code": 0}', b'{"code": 19001, "msg": "Secret1 is wrong"}'),
        (LARK, "open.larksuite.com", "msg_type", b'{"code": 0}', b'{"code": 19001, "msg": "Secret1 is wrong"}'),
    ],
)
def test_each_service_gets_its_own_message_and_its_refusal_counts(
    hook, services, caplog, address, host, field, accepts, refuses
):
    from tasks.operations.scheduling.webhooks import send_to_address

    caplog.set_level(logging.INFO)
    hook.answer = accepts
    send_to_address(address, ODD_NAME, ODD_NAME)
    (message,) = hook.take()
    assert (urlsplit(services[0]).hostname, "Secret1" in services[0], field in message) == (host, True, True)
    assert ("sign=" in services[0]) == ("secret=" in address)
    assert "Linewarden: " in str(message)
    assert not any(markup in str(message) for markup in ("<", "@all", "](", "*c*", "_d_", "`"))
    for hook.status, hook.answer in [(500, b"Secret1"), (302, b""), *[(200, refuses)] * bool(refuses)]:
        with pytest.raises(ServiceError) as raised:
            send_to_address(address, "Subject", "Body")
        assert "Secret1" not in str(raised.value) + caplog.text


def test_a_generic_webhook_gets_the_exact_words_and_a_text_without_markup(empty, hook):
    watch(empty, hook.url)
    notify.notify(empty.workspace, Notice("Refused", ODD_NAME))
    text = "＜!channel＞ ＜at user_id=\"all\"＞x＜/at＞ ＠all [a]（b) ＊c＊ ＿d＿ 'e' ｛{name}} DJI_0001.JPG"
    assert hook.take() == [{"subject": "Refused", "body": ODD_NAME, "text": f"Refused. {text}"}]


def test_schedule_test_says_what_the_webhook_answered(empty, hook, caplog):
    caplog.set_level(logging.INFO)
    assert "only logged" in empty.refused(2, "schedule", "test")
    watch(empty, hook.url)
    for hook.status, hook.answer, says in [
        (404, b"secret-path", "HTTP 404"),
        (302, b"", "HTTP 302"),
        (200, b'{"errcode": 93000}', "errcode 93000"),
        (200, b'{"code": 19001}', "code 19001"),
    ]:
        text = empty.refused(6, "schedule", "test")
        assert (says in text, "secret-path" in text + caplog.text) == (True, False)
    hook.answer = b'{"code": 200}'
    assert empty("schedule", "test") == {"sent": True}
    assert waiting(empty) == (0, None)


def test_a_block_that_is_answered_with_500_has_failed(prefect, empty, hook, services):
    from prefect.blocks.notifications import SlackWebhook

    name = uuid.uuid4().hex
    watch(empty, f"slack-webhook/{name}")
    assert "could not be loaded" in empty.refused(6, "schedule", "test")
    SlackWebhook(url=SLACK).save(name)
    hook.status = 500
    notify.notify(empty.workspace, Notice("Refused", ODD_NAME))
    assert waiting(empty) == (1, f"The Prefect block slack-webhook/{name} failed: it answered with code 500.")
    hook.status = 200
    notify.send_waiting(empty.workspace)
    (message,) = hook.take()
    assert (message["attachments"][0]["title"], "<" in str(message)) == ("Refused", False)


def test_a_backlog_longer_than_a_page_is_read_whole(prefect, monkeypatch):
    from prefect.client.orchestration import SyncPrefectClient, get_client
    from prefect.client.schemas.objects import StateType

    from flows.unattended import runs_of

    # The server's own page holds 200.
    monkeypatch.setattr(SyncPrefectClient, "read_flow_runs", partialmethod(SyncPrefectClient.read_flow_runs, limit=2))
    with get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow_from_name("backlog"), "backlog")
        made = {client.create_flow_run_from_deployment(deployment).id for _ in range(5)}
    assert {run.id for run in runs_of(deployment, StateType.SCHEDULED, datetime.now(UTC))} == made
