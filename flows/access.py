"""Who may use a lasting Prefect server of ours. Whoever can change a deployment there can run code as its user."""

import os
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOCAL_NAMES = ("127.0.0.1", "localhost")
ESTABLISHED = "01"


def _kernel_form(address: tuple[str, int]) -> str:
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"


def _caller(scope: Scope) -> int | None:
    """Return the user whose socket is at the other end of a connection on loopback."""
    ends = [_kernel_form(scope["client"]), _kernel_form(scope["server"])]
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for fields in map(str.split, table.read_text().splitlines()):
            if fields[3] == ESTABLISHED and [end[-13:] for end in fields[1:3]] == ends:
                return int(fields[7])
    return None


class OwnPagesOnly:
    """Refuses what another site's page sends through a browser, and if `private` the host's other users."""

    def __init__(self, app: ASGIApp, *, private: bool) -> None:
        self._app = app
        self._private = private

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if host.partition(":")[0] not in LOCAL_NAMES or urlsplit(headers.get("origin", f"//{host}")).netloc != host:
            return "That request came from another site."
        if self._private and _caller(scope) not in (0, os.getuid()):
            return "These pages are for the user who ran `linewarden ui`."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send)
