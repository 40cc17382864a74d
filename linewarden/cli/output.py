"""A command's result: one JSON value, or tables for a person. With --json, all else goes to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import IO, TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_json_stream: IO[str] | None = None


def use_json(asked: bool) -> bool:
    global _json_stream
    if asked and not _json_stream:
        _json_stream = sys.stdout
        sys.stdout = sys.stderr
    return asked


@contextmanager
def reset() -> Iterator[None]:
    global _json_stream
    try:
        yield
    finally:
        sys.stdout = _json_stream or sys.stdout
        _json_stream = None


def _print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2), file=_json_stream, flush=True)


def text(value: object, style: str = "") -> Text:
    from rich.text import Text

    from tasks.core.progress import harmless

    if isinstance(value, Text):
        return value
    return Text("–" if value is None else f"{value:.4f}" if isinstance(value, float) else harmless(str(value)), style)


def show(item: RenderableType) -> None:
    from rich.console import Console
    from rich.text import Text

    is_line = isinstance(item, str | Text)
    Console(highlight=False).print(text(item) if is_line else item, soft_wrap=is_line)


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing is shown of a table with no rows."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Column, Table

    columns = (Column(text(heading), overflow="fold") for heading in headings)
    drawn = Table(*columns, box=SIMPLE_HEAD, show_edge=False)
    for row in rows:
        drawn.add_row(*map(text, row))
    if drawn.rows:
        show(text(f"\n{title}", "bold"))
        show(drawn)


def mark(passed: bool) -> Text:
    return text("pass", "green") if passed else text("FAIL", "bold red")


def local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M %Z}"


def finish(value: object, for_people: Callable[[], None] | None, last_line: str, status: int = 0) -> None:
    """`last_line` says how it ended and what to do next."""
    if _json_stream:
        _print_json(value)
    elif for_people:
        for_people()
        show("")
    show(last_line)
    if status:
        raise SystemExit(status)


def fail(message: str, status: int) -> NoReturn:
    from tasks.core.progress import say

    if _json_stream:
        _print_json({"error": message, "status": status})
    say(f"Error: {message}")
    raise SystemExit(status)
