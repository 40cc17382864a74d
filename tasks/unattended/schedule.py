"""The standing schedule, which is an entry in the ledger, and where its notices go."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from tasks.errors import UsageError, unknown
from tasks.promotion.history import History
from tasks.promotion.ledger import Entry, Ledger
from tasks.promotion.records import Scheduling
from tasks.workspace import Workspace

NOTIFY = "notify"


@dataclass(frozen=True)
class Notice:
    subject: str
    body: str


def next_retrain(schedule: Scheduling) -> datetime | None:
    if not schedule.cron:
        return None
    try:
        if len(schedule.cron.split()) != 5:
            raise CronSimError("it needs five fields")
        return next(CronSim(schedule.cron, datetime.now(ZoneInfo(schedule.timezone))))
    except (CronSimError, StopIteration) as error:
        raise UsageError(f'--cron {schedule.cron!r} is not a schedule such as "0 2 * * 0": {error}') from error


def set_schedule(workspace: Workspace, schedule: Scheduling, notify: str | None) -> Entry[Scheduling]:
    zones = {zone.casefold(): zone for zone in available_timezones()}
    if schedule.timezone.casefold() not in zones:
        raise UsageError(f"--timezone: {unknown('time zone', schedule.timezone, zones)}".partition(" Known:")[0])
    schedule = schedule.model_copy(update={"timezone": zones[schedule.timezone.casefold()]})
    next_retrain(schedule)
    if notify and not re.fullmatch(r"https?://\S+|[a-z0-9-]+/[a-z0-9-]+|none", notify):
        raise UsageError("--notify takes a webhook's address, a Prefect block such as slack-webhook/ops, or `none`.")
    if notify:
        # A webhook's address is a secret, so it stays out of git and the ledger.
        (workspace.state / NOTIFY).touch(mode=0o600)
        (workspace.state / NOTIFY).write_text("" if notify == "none" else notify)
    ledger = Ledger(workspace)
    entry = ledger.append("", lambda _: schedule)
    ledger.commit_head("Change the schedule")
    return entry


def standing_schedule(workspace: Workspace) -> Entry[Scheduling] | None:
    entries = History.of(workspace).recorded(Scheduling)
    return entries[-1] if entries and (entries[-1].record.cron or entries[-1].record.watch) else None


def notice_target(workspace: Workspace) -> str:
    return (workspace.state / NOTIFY).read_text() if (workspace.state / NOTIFY).exists() else ""
