"""Kills ingests and retrains of the tests' tiny family at seeded moments, and sees that nothing is lost."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from harness import linewarden, options, save

from flows.server import prefect_server

ROOT = Path(__file__).parents[1]
os.environ["PYTHONPATH"] = str(ROOT / "tests/plugin")
sys.path.append(str(ROOT))
from tests.drawing import patches  # noqa: E402
from tests.sites import TINY_POLICY  # noqa: E402

parser = options(__doc__)
parser.add_argument("--kills", type=int, default=30)
arguments = parser.parse_args()
shutil.rmtree(work := arguments.work / "kills", ignore_errors=True)
COMMANDS = ["ingest", "tiny", patches(work / "delivery")], ["retrain", "--trials", "3"]


def fresh(name):
    linewarden("init", site := work / name)
    with (site / "gates.yaml").open("a") as policy:
        policy.write(TINY_POLICY)
    return site


def outcome(site):
    model = linewarden("-C", site, "lineage", "tiny", 1).value
    faults = linewarden("-C", site, "audit", "verify", accept=(0, 5)).value["faults"]
    return model["weights_sha256"], model["state"], model["tuning"]["trials"], faults


with prefect_server(work / "prefect"):
    unbroken = fresh("unbroken")
    lengths = [linewarden("-C", unbroken, *command).seconds for command in COMMANDS]
    wanted, moments, kills, lost, sites = outcome(unbroken), random.Random(0), 0, 0, 0
    while kills < arguments.kills:
        site = fresh(f"broken-{(sites := sites + 1)}")
        for command, length, times in zip(COMMANDS, lengths, (2, 4), strict=True):
            for _ in range(times):
                kills += 1
                with suppress(subprocess.TimeoutExpired):
                    moment = moments.uniform(0.2, 0.85) * length
                    subprocess.run(
                        ["linewarden", "-C", site, *command], timeout=moment, capture_output=True, check=True
                    )
                    kills -= 1
            linewarden("-C", site, *command)
        lost += outcome(site) != wanted
save(arguments.results, "kills", {"kills": kills, "workspaces": sites, "workspaces_that_differ": lost})
