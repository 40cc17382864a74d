"""What tuning gains: the published values against a study's best, and a warm study against a cold one.

All scores are on validation data. The jobs run in parallel, keep their results under --work, and are not repeated.
"""

import json
import os
import shutil
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from harness import ingested, linewarden, options, save

from tasks.core.jobs import LOCAL
from tasks.datasets.readiness import version_data
from tasks.datasets.versions import current_samples
from tasks.evaluation.scoring import metrics_of, score_split
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable
from tasks.operations.opening import workspace_at
from tasks.settings.code import machine
from tasks.settings.models import model_named
from tasks.settings.plan import params_of, planned, recipe_stages, refresh_generated, tuned_stages, write_plan
from tasks.training.scores import stage_folders
from tasks.training.stages import run_planned
from tasks.training.tuning.records import tuning_record
from tasks.training.tuning.storage import studies
from tasks.training.tuning.study import Tuner
from tasks.training.tuning.tracking import Tracking

CASES = {
    "detector paper": ("insulator-faults", "insulator", {"insulator.paper.steps": 1200}),
    "raindrop paper": (
        "raindrop",
        "raindrop",
        {"raindrop.paper.steps": 1500, "raindrop.paper.perceptual": "resnet18.tv_in1k"},
    ),
    "tower paper": ("tower-tilt", "tower", {"tower.finetune.steps": 2000}),
    "raindrop modern": ("raindrop", "raindrop", {"raindrop.modern.steps": 2500}),
    "tower modern": ("tower-tilt", "tower", {}),
}
"""Each has its data, its family, and the settings that shorten the `cpu` preset."""
TRIALS = 8
SEEDS = (0, 1, 2)
WARM = (*(("tower paper", seed) for seed in SEEDS), ("raindrop paper", 0), ("raindrop modern", 0), ("tower modern", 0))
ACTOR = "engineer@example.org"

parser = options(__doc__)
parser.add_argument("part", choices=["data", "studies", "finals"], help="run them in this order")
parser.add_argument("--jobs", type=int, default=2)
arguments = parser.parse_args()
work = arguments.work / "tuning-gain"


def make_data():
    """Beside each set's workspace lies a copy that lacks an eleventh of its training photos."""
    for data, family in {(data, family) for data, family, _ in CASES.values()}:
        site = ingested(arguments, data)
        version_data(site, model_named(family), seed=0)
        ignored = shutil.ignore_patterns("features", "stages", "artifacts", "models", "optuna.db", "tuned.yaml")
        shutil.copytree(site.root, work / data, ignore=ignored)
        shutil.copytree(work / data, work / f"{data}-fewer")
        later = sorted(sample.sha256 for sample in in_split(current_samples(site, family), "train"))[::11]
        linewarden("-C", work / f"{data}-fewer", "withdraw", family, *later, "--reason", "they come later")


def opened(case, name, flags, fewer=False):
    """A workspace of the job's own, with the stages that no tuned value touches."""
    data, family, shortened = CASES[case]
    source, root = work / (f"{data}-fewer" if fewer else data), work / "jobs" / name
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(source, root, ignore=shutil.ignore_patterns(".git", ".dvc", "data"))
    (root / "data").symlink_to(source / "data")
    (work / "features").mkdir(exist_ok=True)
    (root / ".linewarden/features").symlink_to(work / "features")
    site, model, recipe = workspace_at(root, ACTOR), model_named(family), case.split()[1]
    refresh_generated(site, {family: {"recipes": recipe, **shortened, **flags}})
    write_plan(site)
    for stage in recipe_stages(model, recipe):
        if stage not in tuned_stages(model, recipe, params_of(site, model)):
            run_planned(site, model, stage.name, planned(site, model)[stage.name])
    return site, model, recipe


def run_study(site, model, recipe, trials):
    with studies(site) as storage:
        Tuner(site, model, recipe, params_of(site, model), LOCAL, Tracking()).tune(storage, trials)
    return tuning_record(site, model, recipe, "cpu").model_dump(include={"winner", "trials"})


def cold(name, case, seed):
    return run_study(*opened(case, name, {"seed": seed}), TRIALS)


def warm(name, case, seed):
    before = opened(case, f"{name} before", {"seed": seed}, fewer=True)
    run_study(*before, TRIALS)
    after = opened(case, name, {"seed": seed})
    for kept in (".linewarden/optuna.db", "tuned.yaml"):
        shutil.copyfile(before[0].root / kept, after[0].root / kept)
    return run_study(*after, TRIALS // 2)


def final(name, case, seed, values):
    """With all values set by hand, `opened` trains every stage."""
    family = CASES[case][1]
    site, model, recipe = opened(case, name, {"seed": seed, **{f"{family}.{key}": v for key, v in values.items()}})
    folder = list(stage_folders(site, model, recipe).values())[-1]
    rows = score_split(site, model, Runnable(folder), in_split(current_samples(site, family), "val"))
    return round(metrics_of(model.family, rows)[model.family.primary], 4)


def kept(name):
    file = work / "results" / f"{name}.json"
    return json.loads(file.read_bytes()) if file.exists() else None


def perform(job, name, *rest):
    if kept(name) is None:
        (work / "results" / f"{name}.json").write_text(json.dumps(job(name, *rest)))


def run_jobs(jobs):
    (work / "results").mkdir(exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        for future in [pool.submit(perform, *job) for job in jobs]:
            future.result()


def best(study):
    return max(study["trials"], key=lambda trial: trial["score"] or 0)


def compared(case):
    """The published values, and the best of the others that the study tried."""
    study = kept(f"cold {case} 0")
    return {"published": study["trials"][0], "tuned": best({"trials": study["trials"][1:]})}


def summary():
    gains = {}
    for case in CASES:
        gains[case] = {"adopted": kept(f"cold {case} 0")["winner"] != 1}
        for side, trial in compared(case).items():
            scores = [kept(f"{side} {case} {seed}") for seed in SEEDS]
            spread = {"mean": round(statistics.mean(scores), 4), "deviation": round(statistics.stdev(scores), 4)}
            gains[case][side] = {"values": trial["values"], "in_trial": trial["score"], "seeds": scores, **spread}
    starts = {}
    for case, seed in WARM:
        unaided, aided = (kept(f"{kind} {case} {seed}") for kind in ("cold", "warm"))
        reaching = (trial["number"] for trial in aided["trials"] if (trial["score"] or 0) >= best(unaided)["score"])
        starts[f"{case}, seed {seed}"] = {
            "cold": [trial["score"] for trial in unaided["trials"]],
            "warm": [trial["score"] for trial in aided["trials"]],
            "cold_best_at": best(unaided)["number"],
            "warm_reaches_it_at": next(reaching, None),
        }
    return {"device": machine()["device"], "gains": gains, "starts": starts}


if __name__ == "__main__":
    if arguments.part == "data":
        make_data()
    elif arguments.part == "studies":
        colds = dict.fromkeys([*((case, 0) for case in CASES), *WARM])
        kinds = ((warm, WARM), (cold, colds))
        run_jobs([(job, f"{job.__name__} {c} {s}", c, s) for job, pairs in kinds for c, s in pairs])
    else:
        sides = [(case, *side) for case in CASES for side in compared(case).items()]
        run_jobs([(final, f"{side} {c} {s}", c, s, trial["values"]) for c, side, trial in sides for s in SEEDS])
        save(arguments.results, "tuning-gain", summary())
