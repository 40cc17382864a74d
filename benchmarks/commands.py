"""Time and peak memory of every command: on the demo's synthetic survey, and on 100,000 synthetic crops."""

import json
import shutil
import subprocess
import sys
from statistics import median

import httpx
import numpy as np
from harness import linewarden, options, save, timed
from PIL import Image

parser = options(__doc__)
parser.add_argument("--photos", type=int, default=100_000)
arguments = parser.parse_args()
work = arguments.work / "commands"
shutil.rmtree(work, ignore_errors=True)
EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"
REVIEWER = "reviewer@example.org"


def crops(name, count):
    """Blocks of noise, of which the tilted ones are lighter."""
    folder, random = arguments.work / name, np.random.default_rng(count)
    for number in range(0 if folder.exists() else count):
        place = folder / ("normal" if number % 4 else "tilted") / f"{name}-{number // 20}"
        place.mkdir(parents=True, exist_ok=True)
        blocks = random.integers(0, 256, (12, 12, 3), np.uint8)
        blocks[:4] = blocks[:4] // 4 + (0 if number % 4 else 190)
        Image.fromarray(blocks).resize((96, 96), Image.Resampling.NEAREST).save(place / f"{number}.jpg")
    return folder


def review_page(site):
    """The first load of a candidate's page, and the median of five more."""
    with subprocess.Popen(["linewarden", "-C", site, "review", "--json"], stdout=subprocess.PIPE) as server:
        try:
            url = httpx.URL(json.loads(b"".join(server.stdout.readline() for _ in range(3)))["url"])
            with httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
                browser.get(url).raise_for_status()
                page = url.copy_with(path="/review/tower/1", query=None)
                times = [browser.get(page).raise_for_status().elapsed.total_seconds() for _ in range(6)]
        finally:
            server.terminate()
    return {"first_seconds": round(times[0], 2), "seconds": round(median(times[1:]), 2)}


def daily_commands(site, delivery, flight, retrain):
    """On a workspace whose tower 1 is the challenger."""
    out, photo = site.with_name(f"{site.name}-out"), next(delivery.rglob("*.jpg"))
    costs = {"review page": review_page(site)}
    for name, *command in (
        ("retrain, nothing new", "retrain", *retrain),
        ("status", "status"),
        ("review", "review", "tower"),
        ("reject", "reject", "tower", 1, "--reason", "benchmark"),
        ("gate", "gate", "tower", 1),
        ("approve", "approve", "tower", 1, "--reason", "benchmark"),
        ("lineage", "lineage", "tower"),
        ("lineage --photo", "lineage", "--photo", next((site / "data/tower").rglob("*.jpg"))),
        ("diff", "diff", "tower", 1, 1),
        ("predict", "predict", "tower", flight, "--out", out / "predicted"),
        ("evaluate", "evaluate", "tower", delivery),
        ("inspect", "inspect", flight, "--out", out / "inspected"),
        ("export", "export", "tower", "--out", out / "field"),
        ("audit verify", "audit", "verify"),
        ("audit export", "audit", "export", "tower", 1, "--out", out / "bundle.zip"),
        ("audit reproduce", "audit", "reproduce", "tower", 1),
        ("schedule set", "schedule", "set", "--watch"),
        ("validate", "validate", "tower", delivery),
        ("ingest", "ingest", "tower", delivery),
        ("withdraw", "withdraw", "tower", photo, "--reason", "benchmark"),
        ("rollback", "rollback", "tower", "--to", "none", "--reason", "benchmark"),
        ("backup", "backup", out / "backup"),
        ("restore", "restore", out / "backup", out / "restored"),
        ("gc", "gc"),
    ):
        actor = {"actor": REVIEWER} if name in ("approve", "reject") else {}
        costs[name] = linewarden("-C", site, *command, **actor).cost
    shutil.rmtree(out)
    return costs


def training_and_rest(run):
    stages = sum(s["seconds"] for m in run.value["models"] for s in m["stages"] if s["name"] != "prepare")
    return run.cost | {"not_training_seconds": round(run.seconds - stages, 1)}


# Prefect makes its database in the first.
(work / "prefect").mkdir(parents=True)
empty = [
    timed(
        [sys.executable, "-c", EMPTY_FLOW],
        PREFECT_HOME=str(work / "prefect"),
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="120",
        DO_NOT_TRACK="1",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
    )
    for _ in range(2)
]
small = {"--help": timed(["linewarden", "--help"]).cost, "demo": linewarden("demo", work / "demo").cost}
small |= daily_commands(work / "demo", crops("crops-100", 100), work / "demo/flight", [])
shutil.rmtree(arguments.work / "demo", ignore_errors=True)

small["init"] = linewarden("init", cold := arguments.work / "demo").cost
small["sample"] = linewarden("-C", cold, "sample").cost
small["retrain, cold"] = training_and_rest(linewarden("-C", cold, "retrain", "--preset", "demo", "--trials", 0))
for family in ("tower", "raindrop", "insulator"):
    linewarden("-C", cold, "approve", family, 1, "--reason", "benchmark", actor=REVIEWER)

linewarden("init", site := work / "large")
flags, more = ["--preset", "demo", "--recipe", "modern"], crops("crops-1000", 1000)
large = {
    "ingest all": linewarden("-C", site, "ingest", "tower", crops(f"crops-{arguments.photos}", arguments.photos)).cost
}
large["retrain, cold"] = training_and_rest(linewarden("-C", site, "retrain", *flags))
large |= daily_commands(site, more, more, flags)
save(
    arguments.results,
    "commands",
    {"empty_flow": empty[1].cost, "small": small, "photos": arguments.photos, "large": large},
)
