"""Trains a detector on `insulator-faults`, and scores it on the test photos and on photos with no line in them.

It calls the functions of the stages and the gates, and tunes nothing. So it runs on a bare GPU host.
"""

import shutil
import time

from harness import ingested, options, save

from tasks.datasets.versions import current_samples
from tasks.domain.photos import decode
from tasks.evaluation.scoring import metrics_of, score_split
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable, load_pipeline
from tasks.operations.opening import workspace_at
from tasks.settings.code import machine
from tasks.settings.models import model_named
from tasks.settings.plan import planned, refresh_generated, write_plan
from tasks.training.stages import run_planned

parser = options(__doc__)
parser.add_argument("recipe", choices=["paper", "modern"])
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
name = f"faults-{arguments.recipe}-{arguments.seed}"
model = model_named("insulator")
source = arguments.work / "insulator-faults"
root = arguments.work / name
shutil.copytree(source if source.exists() else ingested(arguments, source.name).root, root, dirs_exist_ok=True)
site = workspace_at(root, "engineer@example.org")
refresh_generated(site, {model.name: {"recipes": arguments.recipe, "seed": arguments.seed}})
write_plan(site)

start = time.perf_counter()
for stage in ("prepare", arguments.recipe):
    run_planned(site, model, stage, planned(site, model)[stage])
result = {"device": machine()["device"], "training_seconds": round(time.perf_counter() - start)}
trained = Runnable(root / "stages" / model.name / arguments.recipe)
for split in ("val", "test"):
    rows = score_split(site, model, trained, in_split(current_samples(site, model.name), split))
    result[split] = {"photos": len(rows), **metrics_of(model.family, rows)}
pipeline = load_pipeline(model.family, trained)
reasons = [pipeline.predict(decode(path.read_bytes())).why for path in (arguments.data / "no-line").iterdir()]
save(arguments.results, name, result | {"no_line": {"photos": len(reasons), "verdicts": reasons.count("")}})
