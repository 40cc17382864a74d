"""Runs flows from a command."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress

from flows.server import API_URL, prefect_server
from tasks.errors import ServiceError, UsageError
from tasks.progress import say
from tasks.retraining import Retrained, families_to_retrain
from tasks.settings.params import Flags
from tasks.unattended.schedule import standing_schedule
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


def run_schedule(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    if not (schedule := standing_schedule(workspace)):
        raise UsageError("There is no schedule. Set one with `linewarden schedule set`.")
    try:
        serving = workspace.lock("schedule").acquire(timeout=0)
    except TimeoutError as error:
        raise UsageError("The schedule of this workspace is already being served.") from error
    # In an empty folder, or Prefect would import a user's own `flows.py` or `tasks.py` instead of ours.
    with (
        serving,
        prefect_server(workspace.state / "prefect", port),
        tempfile.TemporaryDirectory() as empty,
        chdir(empty),
    ):
        announce(os.environ[API_URL].removesuffix("/api"))

        from flows.serving import serve

        with suppress(KeyboardInterrupt):
            serve(workspace, schedule.record)
