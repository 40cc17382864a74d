"""Commands that keep a workspace running: schedules, backups and space."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import Json, Servers, here
from tasks.errors import UsageError

if TYPE_CHECKING:
    from tasks.workspace import Workspace

PANEL = "Upkeep"
app = typer.Typer()
schedule = typer.Typer(no_args_is_help=True, help="Retrain on a timetable, or when deliveries arrive.")
app.add_typer(schedule, name="schedule", rich_help_panel=PANEL)


def _report(workspace: "Workspace") -> None:
    from tasks.unattended.schedule import next_retrain, notice_target, standing_schedule

    if not (entry := standing_schedule(workspace)):
        output.finish(None, None, "There is no schedule. `linewarden schedule set` makes one.")
        return
    plan, next_time, notifies = entry.record, next_retrain(entry.record), bool(notice_target(workspace))
    lines = (
        [f"Retrains on `{plan.cron}` in {plan.timezone}; next at {next_time:%a %Y-%m-%d %H:%M}."] if next_time else []
    )
    lines += [
        f"Watches inbox/FAMILY/BATCH/ every {plan.every} s, and retrains at {plan.enough} new photos."
    ] * plan.watch
    lines += [
        f"Its models are authored by {entry.actor}.",
        "Notices are sent." if notifies else "Notices are only logged.",
    ]
    output.finish(
        dict(plan) | {"author": entry.actor, "next": next_time, "notifies": notifies},
        lambda: output.show("\n".join(lines)),
        "`prefect deploy --all` gives it to the team's work pool."
        if workspace.team
        else "It runs while `linewarden schedule serve` does. Restart that after a change.",
    )


@schedule.command("set")
def set_schedule(
    cron: Annotated[str | None, typer.Option(help='When to retrain, such as "0 2 * * 0".')] = None,
    timezone: Annotated[str | None, typer.Option(help="The cron's zone, such as Asia/Shanghai.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Ingest what arrives in inbox/FAMILY/BATCH/.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Seconds between looks at the inbox.")] = 300,
    quiet: Annotated[int, typer.Option(min=0, help="Seconds without change that end a copy.")] = 120,
    enough: Annotated[int, typer.Option(min=1, help="New or relabelled photos that start a retrain.")] = 50,
    notify: Annotated[str | None, typer.Option(help="A webhook's address, a Prefect block, or none.")] = None,
    as_json: Json = False,
) -> None:
    """Replace the schedule. You become an author of the models that it makes."""
    from tasks.promotion.records import Scheduling
    from tasks.unattended import schedule as scheduling

    if not (cron or watch) or bool(cron) != bool(timezone):
        raise UsageError("Give --cron with --timezone, or --watch, or all three.")
    plan = Scheduling(cron=cron, timezone=timezone or "UTC", watch=watch, every=every, quiet=quiet, enough=enough)
    scheduling.set_schedule(workspace := here(), plan, notify)
    _report(workspace)


@schedule.command()
def show(as_json: Json = False) -> None:
    """The standing schedule."""
    _report(here())


@schedule.command()
def clear(as_json: Json = False) -> None:
    """End the schedule."""
    from tasks.promotion.records import Scheduling
    from tasks.unattended import schedule as scheduling

    scheduling.set_schedule(workspace := here(), Scheduling(), None)
    _report(workspace)


@schedule.command()
def serve(port: Annotated[int, typer.Option(min=0, max=65535)] = 4200, as_json: Json = False) -> None:
    """Start a Prefect server on loopback, and a runner for the schedule."""
    from flows.launch import run_schedule

    run_schedule(here(), port, lambda url: output.finish({"url": url}, None, f"Prefect is at {url} (Ctrl-C stops it)."))


@app.command(rich_help_panel=PANEL)
def backup(folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Copy the ledger, registry, weights, git history and data into a new folder. Safe during a retrain."""
    from tasks.upkeep import backups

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
    from tasks.upkeep import backups

    root = backups.restore(source, folder, servers).root
    output.finish({"workspace": root}, None, f"Restored {root}. Next, in it: `linewarden audit verify`.")


@app.command(rich_help_panel=PANEL)
def gc(as_json: Json = False) -> None:
    """Free the space of old packs and unregistered stages. It removes no photo and no registered model."""
    from tasks.upkeep.garbage import collect_garbage

    freed = collect_garbage(here())
    output.finish({"freed_bytes": freed}, None, f"Freed {freed / 1e6:.1f} MB.")
