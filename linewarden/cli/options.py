"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linewarden.cli import output
from tasks.core.errors import UsageError
from tasks.settings.models import model_named, model_names

if TYPE_CHECKING:
    from tasks.core.workspace import Workspace


def _known_family(name: str | None) -> str | None:
    return name and model_named(name).name


def file_to_write(path: Path | None) -> Path | None:
    if path and path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    return path


def _key_file(path: Path | None) -> Path | None:
    if path and not path.expanduser().is_file():
        raise UsageError(f"--key {path} is no file.")
    return path


_family = typer.Argument(
    metavar="FAMILY", help="tower, raindrop or insulator.", callback=_known_family, autocompletion=model_names
)
FamilyName = Annotated[str, _family]
OptionalFamily = Annotated[str | None, _family]
Number = Annotated[int, typer.Argument(metavar="VERSION", min=1, help="The version's number.")]
OptionalNumber = Annotated[int | None, typer.Argument(metavar="[VERSION]", min=1, help="The version's number.")]
VersionOption = Annotated[int | None, typer.Option("--version", min=1, help="This version instead of the champion.")]
Photos = Annotated[Path, typer.Argument(metavar="PATH", help="A folder of photos, or one photo.")]
Reason = Annotated[str, typer.Option(help="Why. It goes into the ledger.")]
Key = Annotated[
    Path | None, typer.Option(callback=_key_file, help="The SSH key to sign with, once reviewers are enrolled.")
]
Servers = Annotated[
    Path | None, typer.Option("--team", metavar="SERVERS.yaml", help="Put it on the servers that this file names.")
]
Json = Annotated[bool, typer.Option("--json", callback=output.use_json, help="Print one JSON value.")]


def here() -> Workspace:
    from tasks.operations.opening import open_workspace

    return open_workspace(Path.cwd())
