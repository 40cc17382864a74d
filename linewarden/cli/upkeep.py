"""Commands that keep a workspace running: backups and space."""

from pathlib import Path
from typing import Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import Json, Servers, here

PANEL = "Upkeep"
app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def backup(folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Copy the ledger, registry, weights, git history and data into a new folder. Safe during a retrain."""
    from tasks.operations import backups

    head = backups.backup(here(), folder)
    advice = f"Backed up to {folder}, at ledger head {head}. `linewarden restore` brings it up elsewhere."
    output.finish({"backup": folder, "ledger_head": head}, None, advice)


@app.command(rich_help_panel=PANEL)
def restore(
    source: Annotated[Path, typer.Argument(metavar="BACKUP")],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    servers: Servers = None,
    as_json: Json = False,
) -> None:
    """Make a workspace from a backup."""
    from tasks.operations import backups

    root = backups.restore(source, folder, servers).root
    output.finish({"workspace": root}, None, f"Restored {root}. Next, in it: `linewarden audit verify`.")


@app.command(rich_help_panel=PANEL)
def gc(as_json: Json = False) -> None:
    """Free the space of old packs and unregistered stages. It removes no photo and no registered model."""
    from tasks.operations.garbage import collect_garbage

    freed = collect_garbage(here())
    output.finish({"freed_bytes": freed}, None, f"Freed {freed / 1e6:.1f} MB.")
