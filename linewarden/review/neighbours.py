"""The pages of Prefect, MLflow and Optuna, on this workspace's state. Their servers end with this process."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import httpx

from flows.links import shared_mlflow, shared_prefect, tool_pages
from flows.server import API_URL, prefect_server
from tasks.core.addresses import LOOPBACK, MLFLOW, OPTUNA, PREFECT, advertised, listening, running_at
from tasks.core.children import python_child
from tasks.core.errors import ServiceError
from tasks.core.progress import busy
from tasks.core.workspace import Workspace

START_SECONDS = 300


@dataclass(frozen=True)
class Starting:
    """A server that has been started, and how to tell that it answers."""

    name: str
    url: str
    process: subprocess.Popen[bytes]
    log: Path
    is_ready: Callable[[], bool]

    def wait(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise ServiceError(f"The server of {self.name}'s pages did not start. See {self.log}.")
            time.sleep(0.2)


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False, timeout=5).is_success
    except httpx.TransportError:
        return False


def _free_port(workspace: Workspace, server: str) -> str:
    with listening(workspace, server) as probe:
        return str(probe.getsockname()[1])


def _start_prefect(workspace: Workspace, servers: ExitStack) -> Starting:
    """Beside the server, a runner takes the flows that are requested on its page."""
    home = workspace.state / "prefect"
    servers.enter_context(prefect_server(home, listening(workspace, PREFECT), private=True))
    ready = home / f"runner-{os.getpid()}.ready"
    servers.callback(ready.unlink, missing_ok=True)
    log = home / "runner.log"
    runner = servers.enter_context(
        python_child("flows.serving", [str(workspace.root), workspace.actor, str(ready)], log)
    )
    return Starting(PREFECT, os.environ[API_URL].removesuffix("/api"), runner, log, ready.exists)


def _start_mlflow(workspace: Workspace, servers: ExitStack) -> Starting:
    from tasks.registry.client import connect

    with connect(workspace) as client:
        store = client.tracking_uri
    port = _free_port(workspace, MLFLOW)
    # In a variable, since the list of processes would show a password in an argument.
    variables = {"MLFLOW_BACKEND_STORE_URI": store, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log = workspace.state / "mlflow-ui.log"
    server = servers.enter_context(python_child("tasks.registry.server", [port], log, variables))
    url = f"http://{LOOPBACK}:{port}"
    return Starting(MLFLOW, url, server, log, lambda: _answers(f"{url}/health"))


def _start_optuna(workspace: Workspace, servers: ExitStack) -> Starting:
    port = _free_port(workspace, OPTUNA)
    log = workspace.state / "optuna-ui.log"
    arguments = [workspace.database("optuna").render_as_string(), port]
    server = servers.enter_context(python_child("tasks.training.tuning.dashboard", arguments, log))
    url = f"http://{LOOPBACK}:{port}"
    return Starting(OPTUNA, url, server, log, lambda: _answers(f"{url}/api/studies"))


@contextmanager
def neighbours(workspace: Workspace) -> Iterator[dict[str, str]]:
    """Yield the tools' addresses once they all answer. A server that does not start raises ServiceError.

    One that the settings name, or that `schedule serve` has running, is not started here.
    """
    with ExitStack() as servers:
        with busy("Starting the servers"):
            started = []
            if not shared_prefect(workspace) and not running_at(workspace, PREFECT):
                started.append(_start_prefect(workspace, servers))
            if find_spec("optuna_dashboard"):
                started.append(_start_optuna(workspace, servers))
            if not shared_mlflow(workspace):
                started.append(_start_mlflow(workspace, servers))
            for server in started:
                server.wait()
                servers.enter_context(advertised(workspace, server.name, server.url))
        yield tool_pages(workspace)
