"""Takes one public data set through the command line, a recipe at a time, and records the test figures."""

import json
from itertools import product

from harness import SETS, ingested, linewarden, options, save

parser = options(__doc__)
parser.add_argument("set", choices=SETS)
parser.add_argument("--recipes", nargs="+", default=["paper", "modern"])
parser.add_argument("--seeds", nargs="+", type=int, default=[0])
arguments, flags = parser.parse_known_args()
family, workspace = SETS[arguments.set][0], ingested(arguments, arguments.set).root

kept = arguments.results / f"accuracy-{arguments.set}.json"
results = json.loads(kept.read_bytes())["recipes"] if kept.exists() else {}
for recipe, seed in product(arguments.recipes, arguments.seeds):
    run = linewarden(
        "-C", workspace, "retrain", family, "--recipe", recipe, "--set", f"seed={seed}", *flags, accept=(0, 4)
    )
    (model,) = run.value["models"]
    results[f"{recipe}, seed {seed}" if seed else recipe] = {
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
