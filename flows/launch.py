"""Runs flows from a command."""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flows.cron import next_runs
from flows.links import shared_prefect
from flows.runners import job_runner, ray_address
from flows.server import API_URL, prefect_server
from tasks.core.addresses import LOOPBACK, PREFECT, advertised
from tasks.core.errors import ServiceError, UsageError
from tasks.core.progress import busy, harmless, say
from tasks.core.workspace import Workspace

if TYPE_CHECKING:
    from tasks.ledger.records import Scheduling
    from tasks.promotion.candidates import Retrained
    from tasks.settings.params import Flags
    from tasks.training.tuning.records import Tuned


@contextmanager
def _prefect(workspace: Workspace) -> Iterator[None]:
    with prefect_server(workspace.state / "prefect", shared=workspace.backend.services.prefect):
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        try:
            yield
        finally:
            # Task runs and logs are sent in the background, and would be lost with a temporary server.
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)


def run_tags(workspace: Workspace) -> list[str]:
    """Return the tags of all flow runs in a workspace."""
    return ["linewarden", harmless(workspace.root.name)]


def require_server() -> None:
    """Wait for the Prefect server in use, and raise ServiceError if it does not answer."""
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        fault = client.api_healthcheck()
        if fault:
            raise ServiceError(f"The Prefect server at {os.environ[API_URL]} does not answer: {fault}")


def _run_flow(workspace: Workspace, name: str, families: list[str], flags: Flags) -> Any:
    """Run the flow that has this name in the module of the same name, and return its result."""
    with workspace.working(), _prefect(workspace):
        with busy("Starting Prefect"):
            # MLflow loads while Prefect's server starts, and so costs no time.
            import_module("tasks.registry.mirror")
            flow = getattr(import_module(f"flows.{name}"), name)
            from prefect import tags

            from flows.states import result_of

            require_server()
        with tags(*run_tags(workspace)):
            return result_of(flow(workspace.root, workspace.actor, families, dict(flags), return_state=True))


def run_retrain(workspace: Workspace, names: Sequence[str], flags: Flags) -> Retrained:
    from tasks.training.preparation import models_to_retrain

    families = models_to_retrain(workspace, names, flags)
    say(f"Starting the retrain of {', '.join(families)}.")
    return _run_flow(workspace, "retrain", families, flags)


def run_tune(workspace: Workspace, names: Sequence[str], flags: Flags) -> Tuned:
    from tasks.training.preparation import models_to_tune

    families = models_to_tune(workspace, names, flags)
    say(f"Starting to tune {', '.join(families)}.")
    return _run_flow(workspace, "tune", families, flags)


def run_with_jobs[Result](workspace: Workspace, name: str, job: Callable[..., Result]) -> Result:
    """Call a job that takes a `runner`. Only a job that goes to Ray is a flow, and pays for Prefect."""
    if not ray_address():
        return job()
    with _prefect(workspace):
        from prefect import flow

        def on_ray() -> Result:
            with job_runner() as runner:
                return job(runner=runner)

        require_server()
        return flow(name=name, flow_run_name=f"{name} on Ray", persist_result=False)(on_ray)()


def change_schedule(workspace: Workspace, schedule: Scheduling, notify: str | None) -> list[datetime]:
    """Check a schedule, record it, and return the next times of its cron. A refused one changes nothing."""
    from tasks.operations.scheduling.outbox import skip_old_reports
    from tasks.operations.scheduling.schedule import notice_target, set_schedule, timezone_named

    schedule = schedule.model_copy(update={"timezone": timezone_named(schedule.timezone)})
    times = next_runs(schedule.cron, schedule.timezone) if schedule.cron else []
    if notify:
        skip_old_reports(workspace, again=not notice_target(workspace))
    set_schedule(workspace, schedule, notify)
    return times


def send_test_notice(workspace: Workspace) -> None:
    """Send a test notice, and then all that wait. Raises `ServiceError` if any of them was not accepted."""
    from flows.notify import send
    from tasks.operations.scheduling.outbox import send_waiting
    from tasks.operations.scheduling.schedule import Notice, notice_target

    target = notice_target(workspace)
    if not target:
        raise UsageError("Notices are only logged. Say where they go with `linewarden schedule set --notify`.")
    with nullcontext() if "://" in target else _prefect(workspace):
        send(workspace, Notice("A test of notices", f"{workspace.actor} sent it from {workspace.root.name}."))
        left = send_waiting(workspace, partial(send, workspace))
    if left.waiting:
        raise ServiceError(f"The test notice was sent, but {len(left.waiting)} more could not be. {left.fault}")


def run_schedule(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    from tasks.operations.scheduling.schedule import current_schedule

    schedule = current_schedule(workspace)
    if not schedule:
        raise UsageError("There is no schedule. Set one with `linewarden schedule set`.")
    if schedule.record.cron:
        try:
            next_runs(schedule.record.cron, schedule.record.timezone)
        except UsageError as error:
            raise UsageError(f"The schedule cannot be served. {error} Run `linewarden schedule set`.") from error
    try:
        serving = workspace.lock("schedule").acquire(timeout=0)
    except TimeoutError as error:
        raise UsageError("The schedule of this workspace is already being served.") from error
    shared = shared_prefect(workspace)
    listener = None if shared else socket.create_server((LOOPBACK, port))
    with serving, prefect_server(workspace.state / "prefect", listener, shared):
        url = os.environ[API_URL].removesuffix("/api")
        from flows.serving import serve

        with (
            nullcontext() if shared else advertised(workspace, PREFECT, url, private=False),
            suppress(KeyboardInterrupt),
        ):
            require_server()
            serve(workspace, schedule.record, lambda: announce(url))
