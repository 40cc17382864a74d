"""Child processes that end with their parent, even if that is killed or its terminal is closed.

This module runs as a watcher between the two. The watcher ends the child's whole group when the parent's pipe closes.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

GRACE_SECONDS = 10


@contextmanager
def python_child(
    module: str, arguments: Sequence[str], log: Path, variables: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `python -m module` during the block, in the folder of its log. The yielded watcher exits when it does."""
    python = [sys.executable, "-P", "-m"]
    with log.open("wb") as file:
        watcher = subprocess.Popen(
            [*python, __name__, *python, module, *arguments],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env={**os.environ, **(variables or {})},
            start_new_session=True,
        )
    try:
        yield watcher
    finally:
        watcher.communicate()


def _watch(command: Sequence[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def signal_group(number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, number)

    def end_with_parent() -> None:
        os.read(0, 1)
        signal_group(signal.SIGTERM)
        threading.Event().wait(GRACE_SECONDS)
        signal_group(signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    status = child.wait()
    signal_group(signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(_watch(sys.argv[1:]))
