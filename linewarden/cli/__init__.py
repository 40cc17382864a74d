"""The `linewarden` command. Commands import their work late, so that each pays only for what it uses."""

import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from linewarden import own_packages

own_packages.put_first()

from linewarden.cli import data, deciding, output, scheduling, setup, tracing, training, upkeep, using
from linewarden.cli.options import Json
from tasks.core.errors import LinewardenError, ServiceError, UsageError

WRONG_PATH = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.EEXIST, errno.ENAMETOOLONG)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for commands in (setup, data, training, deciding, using, tracing, scheduling, upkeep):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("linewarden"))
        raise typer.Exit


@app.callback()
def linewarden(
    folder: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="Run as if started in DIR.")] = None,
    as_json: Json = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Retrains, gates and traces the models that read drone photos of power lines."""
    if folder:
        os.chdir(folder)


def main(arguments: Sequence[str] | None = None) -> None:
    """Only a bug of ours shows a traceback."""
    with output.reset():
        try:
            app(arguments, prog_name="linewarden")
        except LinewardenError as error:
            output.fail(str(error), error.status)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            status = UsageError.status if error.errno in WRONG_PATH else ServiceError.status
            output.fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), status)
