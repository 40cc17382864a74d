"""Time and peak memory of each command, on the demo's synthetic survey."""

import shutil

from harness import linewarden, options, save

arguments = options(__doc__).parse_args()
site = arguments.work / "demo"
shutil.rmtree(site, ignore_errors=True)
runs = {"demo": linewarden("demo", site), "retrain, nothing new": linewarden("-C", site, "retrain")}
for family in ("tower", "raindrop", "insulator"):
    runs["approve"] = linewarden("-C", site, "approve", family, 1, "--reason", "benchmark")
for command in (
    "status",
    "lineage tower",
    "review tower",
    "gate tower 1",
    "predict tower data/tower --out findings/tower",
    "inspect flight --out findings",
    "export insulator --out findings/field",
    "audit verify",
):
    runs[command.partition(" --")[0]] = linewarden("-C", site, *command.split())
models = {model["family"]: model for model in runs["demo"].value["models"]}
save(
    arguments.results,
    "commands",
    {
        "commands": {name: {"seconds": run.seconds, "peak_mb": run.peak_mb} for name, run in runs.items()},
        "demo_stage_seconds": {name: {s["name"]: s["seconds"] for s in m["stages"]} for name, m in models.items()},
        "demo_gates": {name: {g["name"]: g["value"] for g in m["gates"] if g["value"]} for name, m in models.items()},
    },
)
