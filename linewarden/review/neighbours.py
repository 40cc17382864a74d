"""Prefect's and MLflow's own pages, on this workspace's state."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tasks.core.workspace import Workspace
from tasks.registry.client import connect, own_uri, tracking_uri


def _free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextmanager
def _server(workspace: Workspace, module: str, *arguments: str, **variables: str) -> Iterator[str]:
    port = _free_port()
    command = [sys.executable, "-P", "-m", module, *arguments, "--host", "127.0.0.1", "--port", port]
    with (workspace.state / f"{module}-ui.log").open("wb") as log:
        server = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=workspace.state, env=os.environ | variables, start_new_session=True
        )
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


@contextmanager
def neighbours(workspace: Workspace) -> Iterator[dict[str, str]]:
    """Their addresses. A shared server that the settings name is not started here."""
    with ExitStack() as servers:
        urls = {}
        if not os.environ.get("PREFECT_API_URL") and not workspace.backend.services.prefect:
            home = str(workspace.state / "prefect")
            urls["Prefect"] = servers.enter_context(_server(workspace, "prefect", "server", "start", PREFECT_HOME=home))
        if tracking_uri(workspace) == own_uri(workspace):
            with connect(workspace):
                options = "server", "--workers", "1", "--backend-store-uri", own_uri(workspace)
            urls["MLflow"] = servers.enter_context(
                _server(workspace, "mlflow", *options, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
            )
        yield urls
