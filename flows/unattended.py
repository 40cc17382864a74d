"""The flows that schedules fire, and that a work pool runs."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runtime import deployment
from prefect.states import Cancelled, State

from flows import steps
from flows.notify import notify, send_waiting
from flows.retrain import retrain
from tasks.core.errors import ServiceError, UsageError
from tasks.core.workspace import Workspace
from tasks.operations.opening import open_workspace
from tasks.operations.scheduling import inbox, outbox
from tasks.operations.scheduling.notices import is_new_crash, remember_crash, retrain_notices
from tasks.operations.scheduling.schedule import Notice, current_schedule
from tasks.promotion.candidates import Retrained
from tasks.training.preparation import models_to_retrain

take_in = steps.step(inbox.take_in, "ingest {name}")


def runs_of(deployment_id: Any, state: StateType, before: datetime) -> list[FlowRun]:
    """Return all of a deployment's runs in a state that were due before a time. The server gives a page at once."""
    chosen = filters.FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment_id]},
            "state": {"type": {"any_": [state]}},
            "expected_start_time": {"before_": before},
        }
    )
    runs: list[FlowRun] = []
    with get_client(sync_client=True) as client:
        while True:
            page = client.read_flow_runs(flow_run_filter=chosen, sort=FlowRunSort.ID_DESC, offset=len(runs))
            if not page:
                return runs
            runs += page


def _collapse_backlog() -> None:
    """This run does all that the overdue runs behind it would."""
    with get_client(sync_client=True) as client:
        for late in runs_of(deployment.id, StateType.SCHEDULED, datetime.now(UTC)) if deployment.id else []:
            client.set_flow_run_state(late.id, Cancelled(message="Another run did its work."), force=True)


def _workspace(root: str = "", actor: str = "") -> Workspace:
    """A schedule that one host serves names its folder. A work pool's workers each name their own clone."""
    root = root or os.environ.get("LINEWARDEN_WORKSPACE", "")
    if not root:
        raise UsageError("Set LINEWARDEN_WORKSPACE, where the worker runs, to its clone of the workspace.")
    return open_workspace(Path(root), actor)


def report_end(flow: Any, run: FlowRun, state: State[Any]) -> None:
    """Tell of a crash that is news, and send whatever else waits."""
    workspace = _workspace(run.parameters.get("root", ""))
    cause = "" if state.is_completed() else str(state.message)
    if is_new_crash(workspace, flow.name, cause):
        outbox.post(workspace, Notice(f"A run of {flow.name} crashed", f"{cause} The next run goes on from there."))
    remember_crash(workspace, flow.name, cause)
    send_waiting(workspace)


def _retrain(workspace: Workspace, families: list[str], flags: dict[str, Any] | None = None) -> Retrained:
    # A workspace's first look at the ledger must come before this run's gate reports, or they would count as old.
    send_waiting(workspace)
    try:
        result = retrain(
            workspace.root, workspace.actor, models_to_retrain(workspace, families, flags or {}), flags or {}
        )
        for notice in retrain_notices(result):
            outbox.post(workspace, notice)
    finally:
        send_waiting(workspace)
    return result


@flow(name="requested-retrain", persist_result=False)
def requested_retrain(actor: str, families: list[str] | None = None, flags: dict[str, Any] | None = None) -> None:
    """`flags` are the settings that `--set` takes, such as {"preset": "full"}."""
    if not actor.strip():
        raise UsageError("`actor` is empty. Give the git e-mail address of whoever asks for this retrain.")
    failures = _retrain(_workspace(actor=actor.strip().casefold()), families or [], flags).failures
    if failures:
        raise ServiceError(" ".join(f"{failure.family} stopped: {failure.error}" for failure in failures))


@flow(name="scheduled-retrain", on_completion=[report_end], on_failure=[report_end], on_crashed=[report_end])
def scheduled_retrain(root: str = "") -> None:
    _collapse_backlog()
    schedule = current_schedule(_workspace(root))
    if schedule:
        _retrain(_workspace(root, schedule.actor), [])


@flow(name="watch-inbox", on_completion=[report_end], on_failure=[report_end], on_crashed=[report_end])
def watch_inbox(root: str = "") -> None:
    _collapse_backlog()
    schedule = current_schedule(_workspace(root))
    if not schedule:
        return
    workspace = _workspace(root, schedule.actor)
    for name, fingerprint in inbox.ready_deliveries(workspace, schedule.record.quiet).items():
        report, notice, outcome = take_in(workspace, name)
        if report:
            create_table_artifact([dict(o) for o in report.expectations], "validation", "A delivery's expectations")
        if notice:
            notify(workspace, notice)
        inbox.remember(workspace, name, fingerprint, outcome)
    due = inbox.due_models(workspace, schedule.record)
    if due:
        _retrain(workspace, list(due))
        inbox.note_attempt(workspace, due)


@flow(name="send-notices")
def send_notices() -> None:
    """Send the notices that wait. A work pool runs this, since it has no process of ours between retrains."""
    _collapse_backlog()
    send_waiting(_workspace())
