"""A team's workers share one outbox."""

import os

import pytest

from tasks.core.documents import read_yaml
from tasks.core.errors import ServiceError
from tasks.ledger.chain import Ledger
from tasks.operations.scheduling import outbox
from tasks.operations.scheduling.schedule import Notice
from tests.listening import listening
from tests.servers import Room
from tests.sites import Site

pytestmark = pytest.mark.servers
SAVE_BLOCK = """
import sys
from prefect.blocks.notifications import CustomWebhookNotificationBlock as Block
Block(name="ops", url=sys.argv[1], json_data={"subject": "{{subject}}"}).save("ops", overwrite=True)
"""
SEND = "from flows.unattended import send_notices; send_notices()"


def test_any_worker_sends_what_another_could_not_and_only_once(trained, tmp_path):
    def outage(_):
        raise ServiceError("The service is down.")

    room = Room.new(tmp_path)
    trained("backup", tmp_path / "backup")
    trained("restore", tmp_path / "backup", tmp_path / "first", "--team", room.file)
    first = Site(tmp_path / "first")
    first("schedule", "set", "--cron", "0 2 * * 0", "--timezone", "UTC", "--notify", "custom-webhook/ops")
    deployments = {found["name"]: found for found in read_yaml(first.root / "prefect.yaml")["deployments"]}
    assert deployments["send-notices"]["schedules"] == [{"interval": 300}]

    outbox.post(first.workspace, Notice("A run crashed", "on the first worker"))
    outbox.send_waiting(first.workspace, outage)
    report = first.history["tiny"].version(1).report
    Ledger(first.workspace).append("tiny", lambda _: report)
    second = room.clone("second")
    shown = second("schedule", "show")
    assert (shown["notices_waiting"], shown["notice_fault"]) == (2, "The service is down.")

    prefect = {"PREFECT_API_URL": os.environ["TEAM_PREFECT"], "PREFECT_HOME": str(tmp_path / "prefect")}
    with listening() as hook:
        first.shell("python", "-c", SAVE_BLOCK, hook.url, **prefect)
        for worker in (second, first):
            worker.shell("python", "-c", SEND, LINEWARDEN_WORKSPACE=str(worker.root), **prefect)
            assert hook.subjects() == (["A run crashed", "tiny 1 waits for review"] if worker is second else [])
