"""The flows that schedules fire."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runtime import deployment
from prefect.states import Cancelled, Completed, State

from flows import events, states, steps
from flows.artifacts import show_validation
from flows.notify import notify, send_waiting
from flows.requested import requested_retrain, retrain_and_tell, workspace_of
from tasks.core.workspace import Workspace
from tasks.operations.scheduling import inbox, outbox
from tasks.operations.scheduling.notices import is_new_crash, remember_crash
from tasks.operations.scheduling.schedule import Notice, current_schedule

__all__ = ["requested_retrain", "scheduled_retrain", "send_notices", "watch_inbox"]
"""Deployments that are stored on a team's server name these flows by this module."""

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


def report_end(flow: Any, run: FlowRun, state: State[Any]) -> None:
    """Tell of a crash that is news, and send whatever else waits."""
    workspace = workspace_of(run.parameters.get("root", ""))
    cause = str(state.message) if states.is_crash(state) else ""
    if is_new_crash(workspace, flow.name, cause):
        outbox.post(workspace, Notice(f"A run of {flow.name} crashed", f"{cause} The next run goes on from there."))
    remember_crash(workspace, flow.name, cause)
    send_waiting(workspace)


def _at_this_time(title: str) -> Callable[[], str]:
    return lambda: f"{title} {datetime.now().astimezone():%Y-%m-%d %H:%M}"


def _take_in(workspace: Workspace, name: str, fingerprint: str) -> str:
    """Ingest one delivery of the inbox, tell of a bad one, and return its outcome."""
    report, notice, outcome = take_in(workspace, name)
    if report:
        show_validation(report)
    if notice:
        notify(workspace, notice)
        events.refused_delivery(workspace, name.partition("/")[0], name, notice.body)
    inbox.remember(workspace, name, fingerprint, outcome)
    return f"{name}: {outcome}."


REPORTING: dict[str, Any] = {hook: [report_end] for hook in ("on_completion", "on_failure", "on_crashed")}


@flow(name="scheduled-retrain", flow_run_name=_at_this_time("scheduled retrain"), **REPORTING)
def scheduled_retrain(root: str = "") -> State[Any]:
    """Retrain all models that have data, in the name of whoever set the schedule."""
    _collapse_backlog()
    schedule = current_schedule(workspace_of(root))
    if not schedule:
        return states.unchanged("There is no schedule.")
    return retrain_and_tell(workspace_of(root, schedule.actor), [], {})


@flow(name="watch-inbox", flow_run_name=_at_this_time("inbox"), **REPORTING)
def watch_inbox(root: str = "") -> State[Any]:
    """Ingest the deliveries that have arrived, and retrain the models that have enough new photos."""
    _collapse_backlog()
    schedule = current_schedule(workspace_of(root))
    if not schedule:
        return states.unchanged("There is no schedule.")
    workspace = workspace_of(root, schedule.actor)
    ready = inbox.ready_deliveries(workspace, schedule.record.quiet)
    outcomes = " ".join([_take_in(workspace, name, fingerprint) for name, fingerprint in ready.items()])
    due = inbox.due_models(workspace, schedule.record)
    if not due:
        return Completed(message=outcomes) if outcomes else states.unchanged("Nothing has arrived.")
    state = retrain_and_tell(workspace, list(due), {})
    inbox.note_attempt(workspace, due)
    return state


@flow(name="send-notices", flow_run_name=_at_this_time("notices"))
def send_notices() -> None:
    """Send the notices that wait. A work pool runs this, since it has no process of ours between retrains."""
    _collapse_backlog()
    send_waiting(workspace_of())
