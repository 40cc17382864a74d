"""What tuning gains: the published values against a study's best, and a warm study against a cold one.

All scores are on validation data. Each study and run keeps its result under --work, and is not repeated.
"""

import json
import shutil
import statistics
from functools import partial

from harness import ingested, linewarden, options, save

from tasks.core.jobs import LOCAL
from tasks.core.store import write_whole
from tasks.datasets.readiness import version_data
from tasks.datasets.versions import current_samples
from tasks.evaluation.scoring import metrics_of, score_split
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable
from tasks.operations.opening import workspace_at
from tasks.settings.models import model_named
from tasks.settings.plan import params_of, planned, recipe_stages, refresh_generated, tuned_stages, write_plan
from tasks.training.scores import stage_folders
from tasks.training.stages import run_planned
from tasks.training.tuning.records import tuning_record
from tasks.training.tuning.storage import studies
from tasks.training.tuning.study import Tuner
from tasks.training.tuning.tracking import Tracking

RAINDROP = {"crop": 64, "width": 16}
CASES = {
    "tower-paper": (
        "tower-tilt",
        {
            "gan": {"steps": 200},
            "encoder": {"steps": 400},
            "transfer": {"gan_steps": 40, "encoder_steps": 80, "steps": 100},
            "finetune": {"steps": 2000},
        },
    ),
    "raindrop-paper": ("raindrop", {"paper": RAINDROP | {"steps": 1000, "perceptual": "resnet18.tv_in1k"}}),
    "insulator-paper": (
        "cplid",
        {"prepare": {"side": 256}, "paper": {"steps": 800, "blocks": 2, "width": 32, "proposals": 32}},
    ),
    "raindrop-modern": ("raindrop", {"modern": RAINDROP | {"steps": 1500}}),
}
"""By family and recipe: the data, and the settings that shorten the `cpu` preset."""
TRIALS = 8
SEEDS = (0, 1, 2)
ACTOR = "engineer@example.org"

parser = options(__doc__)
parser.add_argument("part", choices=["gains", "starts"])
parser.add_argument("case", choices=CASES)
parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
arguments = parser.parse_args()
work = arguments.work / "tuning-gain"
data, shortened = CASES[arguments.case]
family, recipe = arguments.case.split("-")
model = model_named(family)


def source(fewer):
    """The set's workspace, or a copy of it that lacks an eleventh of its training photos."""
    site = ingested(arguments, data)
    version_data(site, model, seed=0)
    if fewer and not (work / f"{data}-fewer").exists():
        shutil.copytree(site.root, work / f"{data}-fewer")
        later = sorted(sample.sha256 for sample in in_split(current_samples(site, family), "train"))[::11]
        linewarden("-C", work / f"{data}-fewer", "withdraw", family, *later, "--reason", "they come later")
    return work / f"{data}-fewer" if fewer else site.root


def opened(seed, values=None, fewer=False):
    """A workspace of one run's own, with the stages trained that no searched value touches."""
    root = work / f"{arguments.case}-{arguments.part}" / ("before" if fewer else "now")
    shutil.rmtree(root, ignore_errors=True)
    left_out = shutil.ignore_patterns(".git", ".dvc", "data", "stages", "features", "optuna.db", "tuned.yaml")
    shutil.copytree(source(fewer), root, ignore=left_out)
    (root / "data").symlink_to(source(fewer) / "data")
    (work / "features").mkdir(exist_ok=True)
    (root / ".linewarden/features").symlink_to(work / "features")
    settings = {f"{stage}.{key}": value for stage in shortened for key, value in shortened[stage].items()}
    # No score depends on the familiarity, so it is as quick as it can be.
    settings |= {f"{model.family.recipes[recipe].final}.familiarity_blocks": 1, **(values or {})}
    site = workspace_at(root, ACTOR)
    flags = {"recipes": recipe, "seed": seed} | {f"{family}.{key}": value for key, value in settings.items()}
    refresh_generated(site, {family: flags})
    write_plan(site)
    for stage in recipe_stages(model, recipe):
        if stage not in tuned_stages(model, recipe, params_of(site, model)):
            run_planned(site, model, stage.name, planned(site, model)[stage.name])
    return site


def kept(name, compute):
    file = work / f"{arguments.case} {name}.json"
    if not file.exists():
        write_whole(file, json.dumps(compute()).encode())
    return json.loads(file.read_bytes())


def study(site, trials):
    """Only the short trials. What they are worth in full is what this script measures."""
    with studies(site) as storage:
        Tuner(site, model, recipe, params_of(site, model), LOCAL, Tracking(), confirms=False).tune(storage, trials)
    return tuning_record(site, model, recipe, "cpu").model_dump(include={"winner", "trials"})


def cold(seed):
    return kept(f"cold {seed}", lambda: study(opened(seed), TRIALS))


def warm(seed):
    before = opened(seed, fewer=True)
    study(before, TRIALS)
    now = opened(seed)
    for name in (".linewarden/optuna.db", "tuned.yaml"):
        shutil.copyfile(before.root / name, now.root / name)
    return study(now, TRIALS // 2)


def trained(seed, values):
    """With all values set by hand, `opened` trains every stage."""
    site = opened(seed, values)
    folder = list(stage_folders(site, model, recipe).values())[-1]
    rows = score_split(site, model, Runnable(folder), in_split(current_samples(site, family), "val"))
    return round(metrics_of(model.family, rows)[model.family.primary], 4)


def best(trials):
    return max(trials, key=lambda trial: trial["score"] or 0)


def gains():
    """The published values against the best of the others that a study tried, each trained in full."""
    published, *others = cold(0)["trials"]
    result = {"winner": cold(0)["winner"], "trials": cold(0)["trials"]}
    for side, trial in (("published", published), ("tuned", best(others))):
        scores = [kept(f"{side} {seed}", partial(trained, seed, trial["values"])) for seed in arguments.seeds]
        spread = {"mean": round(statistics.mean(scores), 4), "deviation": round(statistics.stdev(scores), 4)}
        result[side] = {"trial": trial["number"], "values": trial["values"], "seeds": scores, **spread}
    return result


def starts():
    """After 10% more photos, the trial at which a warm study scores at least what a cold one's best did."""
    result = {}
    for seed in arguments.seeds:
        unaided = cold(seed)["trials"]
        aided = kept(f"warm {seed}", partial(warm, seed))["trials"]
        reaching = (trial["number"] for trial in aided if (trial["score"] or 0) >= best(unaided)["score"])
        result[f"seed {seed}"] = {
            "cold_best_at": best(unaided)["number"],
            "warm_reaches_it_at": next(reaching, None),
            "cold": unaided,
            "warm": aided,
        }
    return result


save(
    arguments.results, f"tuning-{arguments.part}-{arguments.case}", {"gains": gains, "starts": starts}[arguments.part]()
)
