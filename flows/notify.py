"""Notices, through Prefect's notification blocks."""

from typing import Any

from prefect import task
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.cache_policies import NO_CACHE

from tasks.errors import ServiceError
from tasks.progress import say
from tasks.unattended.schedule import Notice, notice_target
from tasks.workspace import Workspace


def send(workspace: Workspace, notice: Notice) -> None:
    say(f"Notice: {notice.subject}. {notice.body}")
    if not (target := notice_target(workspace)):
        return
    try:
        block: Any
        if "://" in target:
            message = {"subject": "{{subject}}", "body": "{{body}}", "text": "{{subject}}. {{body}}"}
            block = CustomWebhookNotificationBlock(
                name="linewarden", url=target, json_data=message, headers=None, cookies=None
            )
        else:
            block = Block.load(target)
        block.notify(notice.body, notice.subject)
    except Exception as error:
        # The error's own text may hold the webhook's secret address.
        raise ServiceError(f"A notice could not be sent ({type(error).__name__}): {notice.subject}") from None


notify = task(name="notify", cache_policy=NO_CACHE, retries=3, retry_delay_seconds=[2.0, 10.0, 60.0])(send)
