"""Commands that set, show, test and serve the schedule."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import Json, here
from linewarden.cli.upkeep import PANEL
from tasks.core.errors import LinewardenError, UsageError

if TYPE_CHECKING:
    from tasks.core.workspace import Workspace

app = typer.Typer()
schedule = typer.Typer(no_args_is_help=True, help="Retrain on a timetable, or when deliveries arrive.")
app.add_typer(schedule, name="schedule", rich_help_panel=PANEL)


def _unsent(workspace: Workspace) -> tuple[int | None, str | None, list[str]]:
    """How many notices wait, why, and both in words. The number is None if the outbox cannot be read."""
    from tasks.operations.scheduling.outbox import unsent_notices

    try:
        outbox = unsent_notices(workspace)
    except LinewardenError as error:
        return None, str(error), [f"No notice can be sent. {error}"]
    if not outbox.waiting:
        return 0, None, []
    count = "1 notice waits" if len(outbox.waiting) == 1 else f"{len(outbox.waiting)} notices wait"
    since = output.local(outbox.waiting[0].time.isoformat())
    why = outbox.fault or "Nothing has tried to send yet."
    return len(outbox.waiting), outbox.fault, [f"{count} since {since}. {why} `linewarden schedule test` tries now."]


def _report(workspace: Workspace, times: list[datetime] | None = None) -> None:
    """`times` are the cron's next ones, where the caller has them already."""
    from flows.cron import next_runs
    from tasks.operations.scheduling.schedule import current_schedule, notice_target

    notifies = bool(notice_target(workspace))
    waiting, notice_fault, unsent_lines = _unsent(workspace) if notifies else (0, None, [])
    entry = current_schedule(workspace)
    if not entry:
        lines = [*unsent_lines, "There is no schedule. `linewarden schedule set` makes one."]
        output.finish(None, None, "\n".join(lines))
        return
    plan = entry.record
    lines = []
    cron_fault = None
    if plan.cron:
        try:
            times = times or next_runs(plan.cron, plan.timezone)
            shown = ", then ".join(f"{time:%a %Y-%m-%d %H:%M}" for time in times)
            lines.append(f"Retrains on `{plan.cron}` in {plan.timezone}; next at {shown}.")
        except UsageError as error:
            cron_fault = str(error)
    if plan.watch:
        lines.append(f"Watches inbox/FAMILY/BATCH/ every {plan.every} s, and retrains at {plan.enough} new photos.")
    lines.append(f"Its models are authored by {entry.actor}.")
    lines.append("Notices are sent." if notifies else "Notices are only logged.")
    lines += unsent_lines
    if cron_fault:
        advice = f"This schedule cannot be served. {cron_fault} Run `linewarden schedule set`."
    elif workspace.backend.services.work_pool:
        advice = "`prefect deploy --all` gives it to the team's work pool."
    else:
        advice = "It runs while `linewarden schedule serve` does. Restart that after a change."
    facts = {
        "author": entry.actor,
        "next": times[0] if times else None,
        "cron_fault": cron_fault,
        "notifies": notifies,
        "notices_waiting": waiting,
        "notice_fault": notice_fault,
    }
    output.finish(dict(plan) | facts, lambda: output.show("\n".join(lines)), advice)


@schedule.command("set")
def set_schedule(
    cron: Annotated[str | None, typer.Option(help='When to retrain, such as "0 2 * * 0".')] = None,
    timezone: Annotated[str | None, typer.Option(help="The cron's zone, such as Asia/Shanghai.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Ingest what arrives in inbox/FAMILY/BATCH/.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Seconds between looks at the inbox.")] = 300,
    quiet: Annotated[int, typer.Option(min=0, help="Seconds without change that end a copy.")] = 120,
    enough: Annotated[int, typer.Option(min=1, help="New or relabelled photos that start a retrain.")] = 50,
    notify: Annotated[
        str | None, typer.Option(help="A webhook's address, an Apprise URL, a Prefect block, or none.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Replace the schedule. You become an author of the models that it makes."""
    from flows.launch import change_schedule
    from tasks.ledger.records import Scheduling

    if not (cron or watch) or bool(cron) != bool(timezone):
        raise UsageError("Give --cron with --timezone, or --watch, or all three.")
    plan = Scheduling(cron=cron, timezone=timezone or "UTC", watch=watch, every=every, quiet=quiet, enough=enough)
    workspace = here()
    times = change_schedule(workspace, plan, notify)
    _report(workspace, times)


@schedule.command()
def show(as_json: Json = False) -> None:
    """The current schedule, and the notices that wait."""
    _report(here())


@schedule.command()
def test(as_json: Json = False) -> None:
    """Send a test notice, and then those that wait."""
    from flows.launch import send_test_notice

    send_test_notice(here())
    output.finish({"sent": True}, None, "The test notice was accepted, and no other waits.")


@schedule.command()
def clear(as_json: Json = False) -> None:
    """End the schedule."""
    from flows.launch import change_schedule
    from tasks.ledger.records import Scheduling

    workspace = here()
    change_schedule(workspace, Scheduling(), None)
    _report(workspace)


@schedule.command()
def serve(port: Annotated[int, typer.Option(min=0, max=65535)] = 4200, as_json: Json = False) -> None:
    """Start a Prefect server on loopback, and a runner for the schedule."""
    from flows.launch import run_schedule

    run_schedule(here(), port, lambda url: output.finish({"url": url}, None, f"Prefect is at {url} (Ctrl-C stops it)."))
