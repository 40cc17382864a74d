"""A Prefect server on loopback, for when neither `PREFECT_API_URL` nor `team.yaml` names one.

It starts while the caller is still importing Prefect, and it ends with its parent even if that is killed.
"""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from tasks.core.addresses import LOOPBACK, url_of
from tasks.core.errors import ServiceError

API_URL = "PREFECT_API_URL"
SERVER_SETTINGS = {
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
    # Left alone, the page asks port 4200 for its API.
    "PREFECT_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
_temporary: set[str] = set()
STOPPING_SECONDS = 10


def is_temporary(address: str) -> bool:
    """Return whether this is the API of a server that this process started for one run."""
    return address in _temporary


@contextmanager
def prefect_server(
    home: Path, listener: socket.socket | None = None, shared: str | None = None, *, private: bool = False
) -> Iterator[None]:
    """Enter this before Prefect is imported: it reads its settings once.

    With a `listener`, the server has its pages and its scheduler. If `private`, only this user can reach it.
    """
    # Failures reach the terminal as our own messages. Prefect keeps the full logs with each run.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "linewarden")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW", "ignore")
    address = os.environ.get(API_URL) or shared
    if address:
        os.environ[API_URL] = address
        yield
        return
    home.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(home)
    kind = "temporary" if not listener else "private" if private else "lasting"
    log = home / f"{kind}-server.log"
    # Requests queue on this socket until the server is ready, so nothing has to poll.
    with listener or socket.create_server((LOOPBACK, 0)) as bound, log.open("wb") as file:
        os.environ[API_URL] = address = f"{url_of(bound)}/api"
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(bound.fileno()), kind],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            pass_fds=[bound.fileno()],
            start_new_session=True,
            env=SERVER_SETTINGS | os.environ | {"PREFECT_UI_STATIC_DIRECTORY": str(home / "ui")},
        )
    if not listener:
        _temporary.add(address)
    os.environ.setdefault("PREFECT_API_REQUEST_TIMEOUT", "300")
    try:
        yield
    except Exception as error:
        if server.poll() is not None:
            raise ServiceError(f"Prefect's server stopped. See {log}.") from error
        raise
    finally:
        del os.environ[API_URL]
        server.communicate()


def serve(descriptor: int, kind: str) -> None:
    running: list[Any] = []

    def end_with_parent() -> None:
        os.read(0, 1)
        for server in running:
            # Task runs and events are written in batches, and the last one only on an orderly stop.
            server.should_exit = True
            threading.Event().wait(STOPPING_SECONDS)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    home = Path(os.environ["PREFECT_HOME"])
    # Two servers must not migrate one database at once.
    starting = FileLock(home / "starting.lock")
    starting.acquire()
    # A database whose first migration was cut off holds nothing yet, and may not open.
    for file in () if (home / "ready").exists() else home.glob("prefect.db*"):
        file.unlink()

    import uvicorn
    from prefect.server.api.server import create_app

    from flows.access import OwnPagesOnly

    async def started() -> None:
        if not running:
            (home / "ready").touch()
            starting.release()
            running.append(server)

    app = OwnPagesOnly(create_app(ephemeral=kind == "temporary", final=True), private=kind == "private")
    config = uvicorn.Config(
        app, log_level="error", lifespan="on", callback_notify=started, proxy_headers=False, timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
