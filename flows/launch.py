"""Runs flows from a command."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from flows.server import API_URL, prefect_server
from flows.spreading import errand_runner, ray_address
from tasks.errors import ServiceError, UsageError
from tasks.progress import busy, say
from tasks.workspace import Workspace

if TYPE_CHECKING:
    from tasks.retraining import Retrained
    from tasks.settings.params import Flags

Result = TypeVar("Result")


@contextmanager
def _prefect(workspace: Workspace) -> Iterator[None]:
    with prefect_server(workspace.state / "prefect", shared=workspace.team.prefect if workspace.team else None):
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        try:
            yield
        finally:
            # Task runs and logs are sent in the background, and would be lost with a temporary server.
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)


def _require_server() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            raise ServiceError(f"The Prefect server at {os.environ[API_URL]} does not answer: {fault}")


def run_retrain(workspace: Workspace, names: Sequence[str], flags: "Flags") -> "Retrained":
    from tasks.retraining import families_to_retrain

    families = families_to_retrain(workspace, names, flags)
    say(f"Starting the retrain of {', '.join(families)}.")
    with workspace.working(), _prefect(workspace):
        with busy("Starting Prefect"):
            from flows.retrain import retrain

            _require_server()
        return retrain(workspace.root, workspace.actor, families, dict(flags))


def spread(workspace: Workspace, name: str, job: Callable[..., Result]) -> Result:
    """Call a job that takes a `runner`. Only a job that goes to Ray is a flow, and pays for Prefect."""
    if not ray_address():
        return job()
    with _prefect(workspace):
        from prefect import flow

        def on_ray() -> Result:
            with errand_runner() as runner:
                return job(runner=runner)

        _require_server()
        return flow(name=name, persist_result=False)(on_ray)()


def run_schedule(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    from tasks.unattended.schedule import standing_schedule

    if not (schedule := standing_schedule(workspace)):
        raise UsageError("There is no schedule. Set one with `linewarden schedule set`.")
    try:
        serving = workspace.lock("schedule").acquire(timeout=0)
    except TimeoutError as error:
        raise UsageError("The schedule of this workspace is already being served.") from error
    # In an empty folder, or Prefect would import a user's own `flows.py` or `tasks.py` instead of ours.
    with (
        serving,
        prefect_server(workspace.state / "prefect", port, workspace.team.prefect if workspace.team else None),
        tempfile.TemporaryDirectory() as empty,
        chdir(empty),
    ):
        announce(os.environ[API_URL].removesuffix("/api"))

        from flows.serving import serve

        with suppress(KeyboardInterrupt):
            serve(workspace, schedule.record)
