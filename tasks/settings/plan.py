"""The generated files that the stages read.

`run.yaml` holds each model's latest flags and the stages in use, `tuned.yaml` the winners of tuning, and `plan.yaml`
every stage's full settings with a digest of its code. A stage reruns only when its own part of the plan changes.
"""

import os
from collections.abc import Mapping
from typing import Any

from tasks.core.documents import dump_yaml, read_yaml
from tasks.core.errors import UsageError
from tasks.core.store import digest, write_whole
from tasks.core.workspace import GRAPH, PLAN, RUN, SHIPPED, TUNED, Workspace
from tasks.family import Family
from tasks.settings.checking import FORMAT, load
from tasks.settings.code import handling_digest, training_digest
from tasks.settings.graph import PREPARE, SCORE, Node, leading_to, stage_names
from tasks.settings.models import Model, model_named
from tasks.settings.params import Flags, Params, load_params

StagePlan = dict[str, Any]
PARAMS_DIGESTS = "params"
"""The key in `run.yaml` that has, for each family with flags, a digest of the settings that they were given over."""
EXPERIMENT = "experiment"
"""The key in `run.yaml` that has the digest of the settings of a DVC experiment, while they stand."""


def _read(workspace: Workspace, name: str) -> dict[str, Any]:
    return load(workspace.root / name) if (workspace.root / name).exists() else {}


def _write(workspace: Workspace, name: str, content: Mapping[str, Any]) -> None:
    heading = "Written by Linewarden. Settings go in params.yaml."
    write_whole(workspace.root / name, dump_yaml({"format": FORMAT, **content}, heading))


def flags_by_model(workspace: Workspace) -> dict[str, Flags]:
    """Return, for each model with data, the flags of its latest run."""
    return _read(workspace, RUN).get("flags", {})


def params_of(workspace: Workspace, model: Model) -> Params:
    """Return the settings of a model's latest run: `params.yaml` with that run's flags."""
    return load_params(workspace.root, flags_by_model(workspace)[model.name])


def recipe_stages(model: Model, recipe: str) -> list[Node]:
    """Return all stages of a recipe, in an order that they can run in."""
    return leading_to(model.name, model.family.recipes[recipe].final)


def scored_name(model: Model, recipe: str) -> str:
    """Return what a model's recipe is called in the stage `score` and its files."""
    return f"{model.name}-{recipe}"


def tuned_stages(model: Model, recipe: str, params: Params) -> list[Node]:
    """Return the stages with a tuned hyperparameter, and those that follow from one. All trials share the rest."""
    touched = {knob.stage for knob in params.knobs(model, recipe)}
    stages = recipe_stages(model, recipe)
    for node in stages:
        touched |= {node.name} if node.after & touched else set()
    return [node for node in stages if node.name in touched]


def refresh_generated(
    workspace: Workspace, new_flags: Mapping[str, Flags] | None = None, *, experiment: bool = False
) -> None:
    """Bring `dvc.yaml` and `run.yaml` up to date with the installed code, the settings and these models' flags."""
    flags = flags_by_model(workspace) | {name: dict(explicit) for name, explicit in (new_flags or {}).items()}
    users: dict[str, list[str]] = {stage: [] for stage in stage_names()}
    scored = {}
    for model in map(model_named, sorted(flags)):
        recipes = load_params(workspace.root, flags[model.name]).recipes(model)
        for stage in {node.name for recipe in recipes for node in recipe_stages(model, recipe)}:
            users[stage].append(model.name)
        for recipe in recipes:
            scored[scored_name(model, recipe)] = {"model": model.name, "final": model.family.recipes[recipe].final}
    write_whole(workspace.root / GRAPH, (SHIPPED / GRAPH).read_bytes())
    before = _read(workspace, RUN)
    current = _params_digest(workspace)
    digests = before.get(PARAMS_DIGESTS, {}) | dict.fromkeys(new_flags or {}, current)
    digests = {name: digests[name] for name in digests if flags.get(name)}
    run: dict[str, Any] = {"flags": flags, "stages": users | {SCORE: scored}}
    if digests:
        run[PARAMS_DIGESTS] = digests
    if experiment or before.get(EXPERIMENT) == current:
        run[EXPERIMENT] = current
    _write(workspace, RUN, run)
    _write(workspace, TUNED, _read(workspace, TUNED))


def is_experiment(workspace: Workspace) -> bool:
    """Return whether `params.yaml` is as `dvc exp run` last trained with it."""
    return _read(workspace, RUN).get(EXPERIMENT) == _params_digest(workspace)


def _params_digest(workspace: Workspace) -> str:
    return digest(repr(load_params(workspace.root)).encode())[:16]


def refresh_for_dvc(workspace: Workspace) -> None:
    """Bring the generated files up to date as `dvc repro` or `dvc exp run` begins.

    The last retrain's flags let DVC repeat that run. They lapse in an experiment, and once `params.yaml` has changed,
    since DVC records that file's values as the ones that trained. If the stages that DVC has read were out of date, it
    raises UsageError.
    """
    run = _read(workspace, RUN)
    graph = read_yaml(workspace.root / GRAPH)
    experiment = "DVC_EXP_BASELINE_REV" in os.environ
    current = None if experiment else _params_digest(workspace)
    lapsed = [
        name for name, flags in run["flags"].items() if flags and run.get(PARAMS_DIGESTS, {}).get(name, "") != current
    ]
    refresh_generated(workspace, {name: {} for name in lapsed}, experiment=experiment)
    if graph != read_yaml(workspace.root / GRAPH) or run["stages"] != _read(workspace, RUN)["stages"]:
        raise UsageError(f"The stages in {GRAPH} or {RUN} were out of date, and are rewritten. Run the command again.")


def winner(workspace: Workspace, model: Model, recipe: str, preset: str) -> dict[str, Any]:
    """Return the latest result of tuning, with its `study`, `trial` and `values`. It is empty if there is none."""
    return _read(workspace, TUNED).get(model.name, {}).get(recipe, {}).get(preset, {})


def set_winner(workspace: Workspace, model: Model, recipe: str, preset: str, result: Mapping[str, Any]) -> None:
    """Record the result of tuning in `tuned.yaml`."""
    tuned = _read(workspace, TUNED)
    tuned.setdefault(model.name, {}).setdefault(recipe, {})[preset] = dict(result)
    _write(workspace, TUNED, tuned)


def best_known(workspace: Workspace, model: Model, recipe: str, params: Params) -> dict[str, float]:
    """Return the hyperparameters of tuning's last winner, or else the preset's, brought into their search spaces."""
    tuned = winner(workspace, model, recipe, params.general.preset).get("values", {})
    values = {}
    for knob in params.knobs(model, recipe):
        value = tuned.get(knob.name, params.values(model, knob.stage)[knob.key])
        values[knob.name] = knob.nearest(knob.span[0] if value is None else value)
    return values


def stage_code(family: Family, stage: str) -> str:
    """Return the digest of the code that a stage depends on."""
    is_training = family.stages[stage].function.startswith("models.")
    return (training_digest(family) if is_training else handling_digest(family))[:16]


def stage_plan(model: Model, stage: str, params: Params, hyperparameters: Mapping[str, float]) -> StagePlan:
    """Return a stage's settings, code digest and seed. `hyperparameters` are tuned values by `STAGE.KEY`."""
    tuned = {name.partition(".")[2]: value for name, value in hyperparameters.items() if name.startswith(f"{stage}.")}
    settings = params.values(model, stage, tuned)
    return {"settings": settings, "code": stage_code(model.family, stage)} | (
        {} if stage == PREPARE else {"seed": params.general.seed}
    )


def write_plan(workspace: Workspace) -> None:
    """Write every stage of every model with data into `plan.yaml`."""
    plan: dict[str, dict[str, StagePlan]] = {}
    for model in map(model_named, flags_by_model(workspace)):
        params = params_of(workspace, model)
        hyperparameters: dict[str, float] = {}
        for recipe in model.family.recipes:
            hyperparameters |= best_known(workspace, model, recipe, params)
        plan[model.name] = {stage: stage_plan(model, stage, params, hyperparameters) for stage in model.family.stages}
    _write(workspace, PLAN, plan)


def planned(workspace: Workspace, model: Model) -> dict[str, StagePlan]:
    """Return a model's part of `plan.yaml`, by stage. It is empty before the first plan."""
    return _read(workspace, PLAN).get(model.name, {})
