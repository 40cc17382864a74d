"""Deploys a workspace's flows and its schedule, and runs them one at a time."""

import asyncio
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.states import Crashed, State
from prefect.types.entrypoint import EntrypointType

from flows import events
from flows.abandoned import MARKER, close_abandoned
from flows.launch import run_tags
from flows.notify import send_waiting
from flows.requested import REQUESTED
from flows.unattended import report_end, runs_of, scheduled_retrain, watch_inbox
from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.ledger.records import Scheduling
from tasks.operations.opening import workspace_at

QUERY_SECONDS = 5
RESEND_SECONDS = 30
GATE_GRACE = timedelta(seconds=60)
"""A run gets this long to show its gate report in MLflow and Prefect, before the notice goes out without it."""


async def _keep_sending(workspace: Workspace, seconds: float) -> None:
    """Beside the runner and not through it, so that a notice never queues behind a retrain."""
    while True:
        await asyncio.to_thread(send_waiting, workspace, GATE_GRACE)
        await asyncio.sleep(seconds)


async def _deploy(runner: Runner, workspace: Workspace, flow: Flow[Any, Any], **options: Any) -> UUID:
    entries = History.of(workspace).entries
    name = "-".join([workspace.root.name, *(entry.hash[:8] for entry in entries[:1])])
    parameters = {"root": str(workspace.root)}
    parameters |= {"actor": workspace.actor} if "actor" in flow.parameters.properties else {}
    deployed = await flow.ato_deployment(
        name.translate(dict.fromkeys(b"/%&><", "-")),
        parameters=parameters,
        tags=run_tags(workspace),
        entrypoint_type=EntrypointType.MODULE_PATH,
        **options,
    )
    return await runner.aadd_deployment(deployed)


async def _deploy_schedule(runner: Runner, workspace: Workspace, schedule: Scheduling) -> None:
    timings: dict[Flow[Any, Any], list[Any]] = {
        scheduled_retrain: [Cron(schedule.cron, timezone=schedule.timezone)] if schedule.cron else [],
        watch_inbox: [Interval(timedelta(seconds=schedule.every))] if schedule.watch else [],
    }
    for flow, schedules in timings.items():
        deployment_id = await _deploy(runner, workspace, flow, schedules=schedules, paused=not schedules)
        # Only one runner serves a schedule, so a run that is still open was cut off with the last one.
        for state in (StateType.RUNNING, StateType.PENDING):
            for run in runs_of(deployment_id, state, datetime.now(UTC)):
                crashed: State[None] = Crashed(message="The host or its runner stopped.")
                with get_client(sync_client=True) as client:
                    client.set_flow_run_state(run.id, crashed, force=True)
                await asyncio.to_thread(report_end, flow, run, crashed)


async def _run(workspace: Workspace, schedule: Scheduling | None, ready: Callable[[], None]) -> None:
    seconds = min(schedule.every, QUERY_SECONDS) if schedule else QUERY_SECONDS
    runner = Runner(limit=1, pause_on_shutdown=False, query_seconds=seconds, prefetch_seconds=0)
    for flow in REQUESTED:
        await _deploy(runner, workspace, flow)
    if schedule:
        await _deploy_schedule(runner, workspace, schedule)
    ready()
    async with asyncio.TaskGroup() as group:
        sending = schedule and group.create_task(_keep_sending(workspace, min(schedule.every, RESEND_SECONDS)))
        await runner.start()
        if sending:
            sending.cancel()


def serve(workspace: Workspace, schedule: Scheduling | None, ready: Callable[[], None]) -> None:
    """Deploy the flows that people request, and the schedule if there is one. Then call `ready`, and run them."""
    with suppress(TimeoutError), workspace.lock("work").acquire(timeout=0):
        if (workspace.state / MARKER).exists():
            with workspace.working():
                close_abandoned(workspace)
    events.send_waiting(workspace)
    # In an empty folder, or Prefect would import a user's own `flows.py` or `tasks.py` instead of ours.
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        asyncio.run(_run(workspace, schedule, ready))


if __name__ == "__main__":
    root, actor, ready_file = sys.argv[1:]
    serve(workspace_at(Path(root), actor), None, Path(ready_file).touch)
