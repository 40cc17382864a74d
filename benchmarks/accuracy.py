"""Takes one public data set through the command line, a recipe at a time, and records the test figures."""

import json

from harness import linewarden, options, save

SETS = {
    "tower-tilt": ("tower", ["train", "val", "test"]),
    "raindrop": ("raindrop", ["train", "test"]),
    "cplid": ("insulator", []),
    "thermal": ("insulator", []),
}

parser = options(__doc__)
parser.add_argument("set", choices=SETS)
parser.add_argument("--recipes", nargs="+", default=["paper", "modern"])
arguments, flags = parser.parse_known_args()
family, splits = SETS[arguments.set]
source, workspace = arguments.data.resolve() / arguments.set, arguments.work / arguments.set

if not workspace.exists():
    linewarden("init", workspace)
for delivery in [[source / split, "--split", split] for split in splits] or [[source]]:
    linewarden("-C", workspace, "ingest", family, *delivery)

kept = arguments.results / f"accuracy-{arguments.set}.json"
results = json.loads(kept.read_bytes())["recipes"] if kept.exists() else {}
for recipe in arguments.recipes:
    run = linewarden("-C", workspace, "retrain", family, "--recipe", recipe, *flags, accept=(0, 4))
    (model,) = run.value["models"]
    results[recipe] = {
        "flags": flags,
        "passed": model["passed"],
        "metrics": model["metrics"],
        "intervals": {gate["name"]: gate["interval"] for gate in model["gates"] if gate["interval"]},
        "stage_seconds": {stage["name"]: stage["seconds"] for stage in model["stages"]},
        "seconds": run.seconds,
        "peak_mb": run.peak_mb,
    }
    save(arguments.results, f"accuracy-{arguments.set}", {"recipes": results})

if challenger := linewarden("-C", workspace, "status").value[family]["challenger"]:
    linewarden("-C", workspace, "approve", family, challenger, "--reason", "benchmark", actor="reviewer@example.org")
