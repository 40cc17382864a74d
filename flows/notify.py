"""Sends notices to where the schedule says: an address, or a Prefect notification block."""

import inspect
from datetime import timedelta
from functools import partial
from typing import Any

from tasks.core.errors import LinewardenError, ServiceError
from tasks.core.progress import say
from tasks.core.workspace import Workspace
from tasks.operations.scheduling import outbox
from tasks.operations.scheduling.schedule import Notice, notice_target
from tasks.operations.scheduling.webhooks import failure_code, plain_text, send_to_address


def _send_to_block(name: str, notice: Notice) -> None:
    import httpx
    import prefect.blocks.notifications  # noqa: F401 (a block loads only once its class is imported)
    from prefect.blocks.abstract import NotificationBlock, NotificationError
    from prefect.blocks.core import Block
    from prefect.utilities.asyncutils import run_coro_as_sync

    try:
        block: Any = run_coro_as_sync(Block.aload(name))
    except Exception as error:
        advice = "Check that it exists, and that the Prefect server answers."
        raise ServiceError(f"The Prefect block {name} could not be loaded ({type(error).__name__}). {advice}") from None
    if not isinstance(block, NotificationBlock):
        raise ServiceError(f"The Prefect block {name} is not a notification block.")
    try:
        with block.raise_on_failure():
            sending = block.notify(plain_text(notice.body), plain_text(notice.subject))
            if inspect.iscoroutine(sending):
                run_coro_as_sync(sending)
    except NotificationError as error:
        raise ServiceError(f"The Prefect block {name} failed: {failure_code(error.log)}.") from None
    except httpx.HTTPStatusError as error:
        raise ServiceError(f"The Prefect block {name} was answered with HTTP {error.response.status_code}.") from None


def send(workspace: Workspace, notice: Notice) -> None:
    """Send one notice now, or do nothing if notices are only logged.

    Unless it was accepted, this raises a `LinewardenError`, whose text never holds a secret address.
    """
    target = notice_target(workspace)
    try:
        if "://" in target:
            send_to_address(target, notice.subject, notice.body)
        elif target:
            _send_to_block(target, notice)
    except LinewardenError:
        raise
    except Exception as error:
        # The error's own text may hold the webhook's secret address.
        raise ServiceError(f"The notice could not be sent ({type(error).__name__}).") from None


def send_waiting(workspace: Workspace, grace: timedelta = timedelta(0)) -> None:
    """Send the notices that wait, and those of gate reports older than `grace`.

    A failure is logged and never raised: it loses no notice, and the run that called has not failed.
    """
    try:
        outbox.send_waiting(workspace, partial(send, workspace), grace)
    except (LinewardenError, OSError) as error:
        say(f"Notices could not be sent, and are kept for later. {error}")


def notify(workspace: Workspace, notice: Notice) -> None:
    """Keep a notice, and try to send it after those that already wait."""
    outbox.post(workspace, notice)
    send_waiting(workspace)
