"""Runs the `linewarden` command for Python callers.

It runs in a process of its own. So our packages never meet the caller's of the same names, and the caller's Prefect,
MLflow and working folder stay as they are.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Container, Mapping, Sequence
from typing import Any


class Result(dict[str, Any]):
    """What a command prints with `--json`. Its fields are keys, and attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no field {name!r}. The fields are: {', '.join(self)}.")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class CommandError(Exception):
    """A command failed. `status` is its exit status, and `result` what it printed with `--json`, if anything."""

    def __init__(self, message: str, status: int = 1, result: Any = None) -> None:
        super().__init__(message)
        self.status = status
        self.result = result


def _options(options: Mapping[str, Any]) -> list[str]:
    """None and False leave an option out, True is a flag, and a list repeats the option."""
    words = []
    for name, given in options.items():
        option = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(option if value is True else f"{option}={value}")
    return words


def call(
    command: Sequence[str],
    arguments: Sequence[object],
    options: Mapping[str, Any],
    actor: str | None,
    outcomes: Container[int] = (),
) -> Any:
    """Run a command, pass its messages on to `sys.stderr`, and return its JSON value.

    An exit status other than 0 or one of the `outcomes` raises CommandError.
    """
    positional = [str(argument) for argument in arguments if argument is not None]
    words = [sys.executable, "-P", "-m", "linewarden", "--json", *command, *_options(options), "--", *positional]
    variables = os.environ | {"PYTHONIOENCODING": "utf-8"} | ({"GIT_AUTHOR_EMAIL": actor} if actor else {})
    # A notebook asks its children for colours, which would make the command draw its bars.
    variables |= {"TTY_COMPATIBLE": "0", "_TYPER_FORCE_DISABLE_TERMINAL": "1", "TYPER_USE_RICH": "0"}
    last_line = ""
    with (
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            words, stdout=printed, stderr=subprocess.PIPE, env=variables, encoding="utf-8", errors="replace"
        ) as process,
    ):
        assert process.stderr
        try:
            for line in process.stderr:
                sys.stderr.write(line)
                last_line = line.strip() or last_line
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        status = process.wait()
        printed.seek(0)
        result = json.loads(printed.read() or "null", object_hook=Result)
    has_error = isinstance(result, Result) and result.keys() == {"error", "status"}
    if status and (has_error or status not in outcomes):
        raise CommandError(result.error if has_error else last_line.removeprefix("Error: "), status, result)
    return result
