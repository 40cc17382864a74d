"""Where a workspace's pages are served on this host, so that other commands can link to them and reach them."""

import fcntl
import os
import socket
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tasks.core.workspace import STATE, Workspace

LOOPBACK = "127.0.0.1"
REVIEW, PREFECT, MLFLOW, OPTUNA = SERVERS = "Review", "Prefect", "MLflow", "Optuna"
PORTS = range(20_000, 32_000, len(SERVERS))
"""Below those that Linux gives to outgoing connections."""


def usual_port(workspace: Workspace, server: str) -> int:
    """Return a server's port for this workspace. It is the same each time, and in all of a team's clones."""
    identity = os.fsencode(workspace.backend.services.mlflow or workspace.root)
    return PORTS[zlib.crc32(identity) % len(PORTS)] + SERVERS.index(server)


def listening(workspace: Workspace, server: str, port: int = 0) -> socket.socket:
    """Return a socket on this port of loopback. Without one it takes the usual port, or if that is taken a free one."""
    with suppress(OSError):
        return socket.create_server((LOOPBACK, port or usual_port(workspace, server)))
    return socket.create_server((LOOPBACK, port))


def url_of(listener: socket.socket) -> str:
    """Return the address of a listening socket."""
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}"


@contextmanager
def advertised(workspace: Workspace, server: str, url: str, *, private: bool = True) -> Iterator[None]:
    """Let `running_at` find a server during the block, and if `private` only for this user.

    The file counts while it is locked, so a killed server or a copied workspace leaves no wrong address. A workspace
    that cannot be written to goes without.
    """
    path = workspace.root / STATE / "addresses" / f"{server}.{os.getpid()}.lock"
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("w"))
            stack.callback(path.unlink, missing_ok=True)
            print(url, os.getuid() if private else "", file=file, flush=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def running_at(workspace: Workspace, server: str) -> str | None:
    """Return the address of a server that is running for this workspace now, if there is one."""
    for path in sorted((workspace.root / STATE / "addresses").glob(f"{server}.*")):
        with suppress(FileNotFoundError, PermissionError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                url, *owner = file.read().split()
                if owner in ([], [str(os.getuid())]):
                    return url
    return None


def expected_at(workspace: Workspace, server: str) -> str:
    """Return the address at which a server is running, or will be once `linewarden ui` starts it."""
    return running_at(workspace, server) or f"http://{LOOPBACK}:{usual_port(workspace, server)}"
