"""Commands that start a workspace."""

import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from linewarden.cli import output, using
from linewarden.cli.options import Json, Servers, here

app = typer.Typer()
PANEL = "Start"
DEMO_AUTHOR = "linewarden-demo"


@app.command(rich_help_panel=PANEL)
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo"), as_json: Json = False) -> None:
    """Take a synthetic survey through the whole flow, and leave challengers to review.

    Run again once they are approved, it inspects a synthetic flight.
    """
    from flows.launch import run_retrain
    from linewarden.cli.training import report_retrain
    from tasks.ledger.history import History
    from tasks.operations.survey.flight import render_flight
    from tasks.operations.survey.sample import add_sample_survey, demo_workspace

    workspace = demo_workspace(folder, DEMO_AUTHOR)
    render_flight(folder / "flight")
    histories = History.of(workspace).models.values()
    if any(family.champion for family in histories) and not any(family.challenger for family in histories):
        out = folder.resolve() / "findings"
        with chdir(folder):
            using.inspect(Path("flight"), out)
        return
    add_sample_survey(workspace)
    closing = (
        "These photos are synthetic, so the figures say nothing of real lines. "
        "Once you have approved the models, the demo run again inspects a flight with them.\n"
    )
    report_retrain(run_retrain(workspace, [], {}), closing, f"linewarden -C {shlex.quote(str(folder))}")


@app.command(rich_help_panel=PANEL)
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")], servers: Servers = None, as_json: Json = False
) -> None:
    """Make a workspace."""
    if servers:
        from tasks.operations.backups import create_team_workspace

        root = create_team_workspace(folder, servers).root
    else:
        from tasks.operations.creation import create_workspace

        root = create_workspace(folder).root
    advice = f"Next: cd {shlex.quote(str(folder))}, then `linewarden ingest FAMILY PATH`."
    output.finish({"workspace": root}, None, f"Made a workspace in {root}. {advice}")


@app.command(rich_help_panel="Upkeep")
def retire(as_json: Json = False) -> None:
    """Have this workspace refuse all further work, since a team's servers took over from it."""
    from tasks.operations import retiring

    workspace = here()
    retiring.retire(workspace, "a team's servers")
    output.finish({"workspace": workspace.root}, None, f"{workspace.root} takes no more data or decisions.")


@app.command(rich_help_panel=PANEL)
def sample(as_json: Json = False) -> None:
    """Render the synthetic sample survey into this workspace."""
    from tasks.operations.survey.sample import add_sample_survey

    added = {family: result.added for family, result in add_sample_survey(here()).items()}
    counts = ", ".join(f"{count} {family}" for family, count in added.items())
    output.finish(
        {"added": added}, None, f"Added synthetic photos: {counts}. Next: `linewarden retrain --preset demo`."
    )
