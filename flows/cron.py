"""When a cron expression fires, as Prefect's own scheduler works it out.

Prefect reads its settings once, as it is imported. So it is asked in a child process, which leaves the caller free
to start a Prefect server afterwards.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from datetime import datetime

from tasks.core.errors import ServiceError, UsageError

RUNS_SHOWN = 3


def next_runs(cron: str, timezone: str) -> list[datetime]:
    """Return the next three times at which Prefect fires a cron expression, by the clock of this time zone.

    Raises `UsageError` if Prefect refuses the expression, or finds no time for it.
    """
    if len(cron.split()) != 5:
        raise _refusal(cron, "it needs five fields")
    if re.search(r"\b[rh]\b", cron, re.IGNORECASE):
        raise _refusal(cron, "a random or hashed field has no fixed time")
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-P", "-m", __name__, cron, timezone]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PREFECT_HOME": home})
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise ServiceError(f"Prefect could not check the schedule {cron!r}: {cause}")
    answer = json.loads(done.stdout)
    if "fault" in answer:
        hint = ". For the last Friday of a month, write L5" if re.search(r"\dL$", cron, re.IGNORECASE) else ""
        raise _refusal(cron, answer["fault"] + hint)
    return [datetime.fromisoformat(time) for time in answer["times"]]


def _refusal(cron: str, cause: str) -> UsageError:
    return UsageError(f'--cron {cron!r} is not a schedule such as "0 2 * * 0": {cause}.')


def _ask_prefect(cron: str, timezone: str) -> dict[str, object]:
    from prefect.server.schemas.schedules import CronSchedule
    from pydantic import ValidationError

    try:
        schedule = CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        return {"fault": f"Prefect refuses it ({error.errors()[0]['msg'].removeprefix('Value error, ')})"}
    try:
        times = asyncio.run(schedule.get_dates(n=RUNS_SHOWN))
    except ValueError:
        return {"fault": "Prefect finds no day on which it fires"}
    return {"times": [time.isoformat() for time in times]}


if __name__ == "__main__":
    print(json.dumps(_ask_prefect(sys.argv[1], sys.argv[2])))
