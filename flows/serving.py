"""Deploys the current schedule, and runs what it fires, one run at a time."""

import asyncio
from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.states import Crashed, State
from prefect.types.entrypoint import EntrypointType

from flows.notify import send_waiting
from flows.unattended import report_end, runs_of, scheduled_retrain, watch_inbox
from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.ledger.records import Scheduling

RESEND_SECONDS = 30
GATE_GRACE = timedelta(seconds=60)
"""A run gets this long to show its gate report in MLflow and Prefect, before the notice goes out without it."""


async def _keep_sending(workspace: Workspace, seconds: float) -> None:
    """Beside the runner and not through it, so that a notice never queues behind a retrain."""
    while True:
        await asyncio.to_thread(send_waiting, workspace, GATE_GRACE)
        await asyncio.sleep(seconds)


async def _run(workspace: Workspace, schedule: Scheduling) -> None:
    runner = Runner(limit=1, pause_on_shutdown=False, query_seconds=min(schedule.every, 10), prefetch_seconds=0)
    name = f"{workspace.root.name}-{History.of(workspace).entries[0].hash[:8]}".translate(dict.fromkeys(b"/%&><", "-"))
    timings = {
        scheduled_retrain: [Cron(schedule.cron, timezone=schedule.timezone)] if schedule.cron else [],
        watch_inbox: [Interval(timedelta(seconds=schedule.every))] if schedule.watch else [],
    }
    for flow, schedules in timings.items():
        deployed = await flow.ato_deployment(
            name,
            schedules=schedules,
            paused=not schedules,
            parameters={"root": str(workspace.root)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        deployment_id = await runner.aadd_deployment(deployed)
        # Only one runner serves a workspace, so a run that is still open was cut off with the last one.
        for state in (StateType.RUNNING, StateType.PENDING):
            for run in runs_of(deployment_id, state, datetime.now(UTC)):
                crashed: State[None] = Crashed(message="The host or its runner stopped.")
                with get_client(sync_client=True) as client:
                    client.set_flow_run_state(run.id, crashed, force=True)
                await asyncio.to_thread(report_end, flow, run, crashed)
    async with asyncio.TaskGroup() as group:
        sending = group.create_task(_keep_sending(workspace, min(schedule.every, RESEND_SECONDS)))
        await runner.start()
        sending.cancel()


def serve(workspace: Workspace, schedule: Scheduling) -> None:
    asyncio.run(_run(workspace, schedule))
