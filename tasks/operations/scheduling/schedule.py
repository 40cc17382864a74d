"""The current schedule, which is an entry in the ledger, and where its notices go."""

import re
from dataclasses import dataclass
from zoneinfo import available_timezones

from tasks.core.documents import dump_yaml, read_yaml
from tasks.core.errors import UsageError, unknown
from tasks.core.store import write_whole
from tasks.core.workspace import DEPLOYMENTS, SHIPPED, Workspace
from tasks.ledger.chain import Entry, Ledger
from tasks.ledger.history import History
from tasks.ledger.records import Scheduling
from tasks.operations.scheduling.webhooks import chat_service

NOTIFY = "notify"
RESEND_SECONDS = 300
"""How often a work pool looks for notices that wait."""


@dataclass(frozen=True)
class Notice:
    """A message for a person."""

    subject: str
    body: str


def timezone_named(name: str) -> str:
    """Return the time zone's name in its right case. Raises `UsageError` if there is no such zone."""
    zones = {zone.casefold(): zone for zone in available_timezones()}
    if name.casefold() not in zones:
        raise UsageError(f"--timezone: {unknown('time zone', name, zones)}".partition(" Known:")[0])
    return zones[name.casefold()]


def _check_target(workspace: Workspace, notify: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9+]*://\S+|[a-z0-9-]+/[a-z0-9-]+|none", notify):
        raise UsageError(
            "--notify takes a webhook's address, an Apprise URL, a Prefect block such as slack-webhook/ops, or `none`."
        )
    if "://" in notify:
        if workspace.backend.services.work_pool:
            raise UsageError(
                "A webhook's address would stay in this clone. Give a Prefect block, which workers can load."
            )
        chat_service(notify)


def set_schedule(workspace: Workspace, schedule: Scheduling, notify: str | None) -> Entry[Scheduling]:
    """Record a schedule whose cron and time zone `flows.launch.change_schedule` has checked, and return its entry.

    `notify` is an address, a Prefect block or `none`. Without it, notices go where they went.
    """
    if notify:
        _check_target(workspace, notify)
    webhook = notify if notify and "://" in notify else ""
    block = _block(workspace) if not notify else None if webhook or notify == "none" else notify
    schedule = schedule.model_copy(update={"block": block})
    workspace.pull()
    ledger = Ledger(workspace)
    entry = ledger.append("", lambda _: schedule)
    if notify:
        # A webhook's address is a secret, so it stays out of git and the ledger.
        (workspace.state / NOTIFY).touch(mode=0o600)
        (workspace.state / NOTIFY).write_text(webhook)
    ledger.commit_head("Change the schedule", *write_deployments(workspace))
    return entry


def current_schedule(workspace: Workspace) -> Entry[Scheduling] | None:
    """Return the entry of the schedule in force, or None if there is none or it was cleared."""
    entries = History.of(workspace).recorded(Scheduling)
    return entries[-1] if entries and (entries[-1].record.cron or entries[-1].record.watch) else None


def _block(workspace: Workspace) -> str | None:
    return next((entry.record.block for entry in reversed(History.of(workspace).recorded(Scheduling))), None)


def notice_target(workspace: Workspace) -> str:
    """Return the secret address or the Prefect block that takes notices. It is empty if they are only logged."""
    kept = workspace.state / NOTIFY
    return (kept.read_text() if kept.exists() else "") or _block(workspace) or ""


def write_deployments(workspace: Workspace) -> list[str]:
    """Write `prefect.yaml` for the work pool and the current schedule. Return its name, or nothing with no pool."""
    work_pool = workspace.backend.services.work_pool
    if not work_pool:
        return []
    content = read_yaml(SHIPPED / DEPLOYMENTS)
    entry = current_schedule(workspace)
    plan = entry.record if entry else Scheduling()
    timings: dict[str, list[object]] = {
        "scheduled-retrain": [{"cron": plan.cron, "timezone": plan.timezone}] if plan.cron else [],
        "watch-inbox": [{"interval": plan.every}] if plan.watch else [],
        "send-notices": [{"interval": RESEND_SECONDS}] if _block(workspace) else [],
    }
    for deployment in content["deployments"]:
        deployment["work_pool"]["name"] = work_pool
        deployment["schedules"] = timings.get(deployment["name"], [])
    heading = "Written by Linewarden from team.yaml and the schedule. `prefect deploy --all` applies it."
    write_whole(workspace.root / DEPLOYMENTS, dump_yaml(content, heading))
    return [DEPLOYMENTS]
