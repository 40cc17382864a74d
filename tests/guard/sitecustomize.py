"""On PYTHONPATH, this stops every Python process from reaching beyond loopback, and notes each try in GUARD_LOG."""

import os
import sys
from pathlib import Path


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host and host not in ("localhost", "::1", os.uname().nodename) and not host.startswith("127."):
        with Path(os.environ["GUARD_LOG"]).open("a") as log:
            print(event, host, *sys.orig_argv[:4], file=log)
        raise ConnectionRefusedError(f"The guard stopped a connection to {host}.")


sys.addaudithook(guard)
# A proxy on loopback would let anything through.
os.environ["no_proxy"] = "*"
