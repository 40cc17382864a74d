"""Tuning the tower's λ and α, against plain Optuna round our own stage functions, which trains all in every trial."""

import math
import time
from pkgutil import resolve_name

import numpy as np
import optuna
from harness import ingested, options, packed, save, train

from models.packs import Pack
from models.tower.predictor import TowerPredictor
from models.tower.threshold import separation
from tasks.settings.models import model_named
from tasks.settings.params import load_params, stage_config
from tasks.settings.plan import recipe_stages, refresh_generated, tuned_stages, write_plan
from tasks.training import stages
from tasks.training.tuning.records import tuning_record
from tasks.training.tuning.study import tune

parser = options(__doc__)
parser.add_argument("--trials", type=int, default=12)
arguments = parser.parse_args()
site, tower = ingested(arguments, "tower-tilt"), model_named("tower")
made = packed(site, tower)


def ours():
    """With the stages that all trials share, which run at their full length."""
    (site.state / "optuna.db").unlink(missing_ok=True)
    refresh_generated(site, {"tower": {"trials": arguments.trials, "recipes": "paper"}})
    write_plan(site)
    for stage in recipe_stages(tower, "paper"):
        if stage.name != "prepare" and stage not in tuned_stages(tower, "paper", load_params(None)):
            stages.run_stage(site, f"{stage.name}@tower")
    tune(site, tower, "paper")
    record = tuning_record(site, tower, "paper", "cpu")
    best = max(trial.score or 0 for trial in record.trials)
    return {
        "winner": record.trials[record.winner - 1].values,
        "auc": record.trials[record.winner - 1].score,
        "best": best,
    }


def objective(trial):
    chosen = {
        "gan": {"alpha": trial.suggest_categorical("gan.alpha", (5.0, 10.0, 20.0))},
        "encoder": {"lambda": trial.suggest_float("encoder.lambda", 0.001, 1.0, log=True)},
    }
    for stage in recipe_stages(tower, "paper")[1:]:
        whole = vars(tower.family.stages[stage.name].config())
        lengths = {
            k: math.ceil(v * load_params(None).general.trial_share)
            for k, v in whole.items()
            if k.endswith("steps") and k != "critic_steps"
        }
        config = stage_config(tower, stage.name, lengths | chosen.get(stage.name, {}))
        inputs = {name: made[name] for name in stage.inputs}
        function = resolve_name(tower.family.stages[stage.name].function)
        made[stage.name] = train(function, config, arguments.work / "tuning" / stage.name, **inputs)
    val = Pack(made["val"])
    verdicts = TowerPredictor.load(made["finetune"]).predict([sample["thumbnail"] for sample in val])
    return separation(np.array([verdict.score for verdict in verdicts]), val.stack("anomalous"))


def plain():
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, arguments.trials)
    return {"winner": study.best_params, "auc": study.best_value}


results = {}
for name, work in (("linewarden", ours), ("optuna", plain)):
    start, used = time.perf_counter(), time.process_time()
    results[name] = work()
    results[name] |= {"seconds": round(time.perf_counter() - start), "cpu_seconds": round(time.process_time() - used)}
save(arguments.results, "tuning", {"trials": arguments.trials, **results})
