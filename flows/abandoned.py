"""Ends the runs that a killed retrain left open in Prefect and MLflow. Callers hold the workspace's lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import filters
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed, State

from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.ledger.history import History
from tasks.settings.models import model_named, model_names

MARKER = "running-flow"
"""A file in the workspace's state, with the id of the flow run that holds its lock."""
OPEN = {"type": {"any_": ["RUNNING", "PENDING"]}}


def _crash(client: SyncPrefectClient, run_id: UUID) -> None:
    crashed: State[None] = Crashed(message="Its process was killed. The same command goes on from the last checkpoint.")
    subflows = filters.FlowRunFilter.model_validate({"parent_flow_run_id": {"any_": [run_id]}, "state": OPEN})
    for subflow in client.read_flow_runs(flow_run_filter=subflows):
        _crash(client, subflow.id)
    steps = filters.TaskRunFilter.model_validate({"flow_run_id": {"any_": [run_id]}, "state": OPEN})
    for step in client.read_task_runs(task_run_filter=steps):
        client.set_task_run_state(step.id, crashed, force=True)
    state = client.read_flow_run(run_id).state
    if state and not state.is_final():
        client.set_flow_run_state(run_id, crashed, force=True)


def close_abandoned(workspace: Workspace) -> None:
    """If the last retrain or tuning here was killed, mark its runs as crashed in Prefect and killed in MLflow."""
    marker = workspace.state / MARKER
    if not marker.exists():
        return
    from tasks.registry import runs

    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        _crash(client, UUID(marker.read_text()))
    for name in model_names():
        if History.of(workspace)[name].data:
            runs.close_abandoned(workspace, model_named(name))
    marker.unlink()


@contextmanager
def sole_run(workspace: Workspace) -> Iterator[None]:
    """Hold the workspace's lock for the current flow run, and leave a note of that run in case it is killed."""
    with workspace.working():
        close_abandoned(workspace)
        write_whole(workspace.state / MARKER, str(flow_run.id).encode())
        try:
            yield
        finally:
            (workspace.state / MARKER).unlink()
