"""Runs a flow from a command."""

from collections.abc import Sequence

from flows.server import prefect_server
from tasks.errors import ServiceError
from tasks.progress import say
from tasks.retraining import Retrained, families_to_retrain
from tasks.settings.params import Flags
from tasks.workspace import Workspace


def run_retrain(workspace: Workspace, names: Sequence[str], flags: Flags) -> Retrained:
    families = families_to_retrain(workspace, names, flags)
    with workspace.working(), prefect_server(workspace.state / "prefect"):
        say(f"Starting the retrain of {', '.join(families)}.")

        from prefect.client.orchestration import get_client
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from flows.retrain import retrain

        with get_client(sync_client=True) as client:
            if fault := client.api_healthcheck():
                raise ServiceError(f"The Prefect server that PREFECT_API_URL names does not answer: {fault}")
        try:
            return retrain(workspace.root, workspace.actor, families, dict(flags))
        finally:
            # Task runs and logs are sent in the background, and would be lost with a temporary server.
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)
