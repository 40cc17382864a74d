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

from tasks.core.errors import ServiceError

API_URL = "PREFECT_API_URL"


@contextmanager
def prefect_server(home: Path, port: int | None = None, shared: str | None = None) -> Iterator[None]:
    """Enter this before Prefect is imported: it reads its settings once.

    With a `port`, the server has its pages and its scheduler.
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
    # Requests queue on this socket until the server is ready, so nothing has to poll.
    with socket.create_server(("127.0.0.1", port or 0)) as listener, (home / "server.log").open("wb") as log:
        os.environ[API_URL] = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), "temporary" if port is None else "lasting"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            env=os.environ | {"PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10"},
        )
    os.environ.setdefault("PREFECT_API_REQUEST_TIMEOUT", "300")
    try:
        yield
    except Exception as error:
        if server.poll() is not None:
            raise ServiceError(f"Prefect's temporary server stopped. See {home / 'server.log'}.") from error
        raise
    finally:
        del os.environ[API_URL]
        server.communicate()


def serve(descriptor: int, temporary: bool) -> None:
    def end_with_parent() -> None:
        sys.stdin.buffer.read()
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    # A database whose first migration was cut off holds nothing yet, and may not open.
    ready = Path(os.environ["PREFECT_HOME"], "ready")
    for file in () if ready.exists() else ready.parent.glob("prefect.db*"):
        file.unlink()

    import uvicorn
    from prefect.server.api.server import create_app

    async def started() -> None:
        ready.touch()

    app = create_app(ephemeral=temporary, final=True)
    config = uvicorn.Config(app, log_level="error", lifespan="on", callback_notify=started)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2] == "temporary")
