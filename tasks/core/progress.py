"""What long steps tell the person who waits. It all goes to standard error."""

import logging
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

LOG_SECONDS = 30
WORKERS = min(os.cpu_count() or 1, 8)

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
# Without a handler, Python would print each warning a second time.
logging.getLogger("linewarden").addHandler(logging.NullHandler())


bar_listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("bar_listener", default=None)
"""It is told each bar's label, and how much of its total is done."""


def harmless(text: str) -> str:
    """Return the text without the characters by which a file name or a reason could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e]", "\ufffd", text)


def say(text: str) -> None:
    """Print a line, and add it to the log of the Prefect run if there is one."""
    console.print(harmless(text), soft_wrap=True)
    logging.getLogger("linewarden").info("%s", harmless(text))


def warn(text: str) -> None:
    """Print a warning. It is for a command that did its work while something that follows from it is left undone."""
    console.print(f"Warning: {harmless(text)}", style="yellow", soft_wrap=True)
    logging.getLogger("linewarden").warning("%s", harmless(text))


@contextmanager
def bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total). Away from a terminal it writes a line now and then, for logs."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=None)
        logged_at = time.monotonic()
        listener = bar_listener.get()

        def advance(done: int, total: int) -> None:
            nonlocal logged_at
            progress.update(task, completed=done, total=total)
            if listener:
                listener(label, done, total)
            if not console.is_terminal and time.monotonic() - logged_at > LOG_SECONDS:
                logged_at = time.monotonic()
                say(f"{label}: {done} of {total}, {progress.tasks[0].time_remaining or 0:.0f} s left")

        yield advance


@contextmanager
def busy(label: str) -> Iterator[None]:
    """Show a spinner during a wait of unknown length, if there is a terminal."""
    with console.status(Text(label)) if console.is_terminal else nullcontext():
        yield


def ahead[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], lead: int = WORKERS, threads: int = WORKERS
) -> Iterator[Result]:
    """Yield `work` of each item, in order, from threads that run at most `lead` items ahead.

    So memory does not grow with the items. An exception in `work` is raised at its item's turn.
    """
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[Result]] = deque()
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > lead:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


def each[Item, Result](
    label: str, work: Callable[[Item], Result], items: Sequence[Item], lead: int = WORKERS, threads: int = WORKERS
) -> Iterator[Result]:
    """Yield as `ahead` does, under a progress bar."""
    with bar(label) as advance:
        for done, result in enumerate(ahead(work, items, lead, threads), 1):
            yield result
            advance(done, len(items))
