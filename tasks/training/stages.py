"""Runs one stage: for `dvc repro`, for a retrain, and for a tuning trial."""

import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name

from models.folders import file_digest
from models.packs import write_pack
from models.run import NotANumber, Run, TrainingError, WeightsUnavailable
from tasks.core.errors import Diverged, ServiceError, UsageError, unknown
from tasks.core.progress import bar, each, say
from tasks.core.store import value_digest
from tasks.core.workspace import PLAN, Workspace
from tasks.formats.manifest import in_split, read_manifest
from tasks.settings.graph import PREPARE, SCORE, node
from tasks.settings.models import Model, model_named
from tasks.settings.params import stage_config
from tasks.settings.plan import (
    StagePlan,
    flags_by_model,
    is_experiment,
    planned,
    recipe_stages,
    refresh_for_dvc,
    write_plan,
)
from tasks.training.recipe_runs import RecipeRun
from tasks.training.scores import run_score_stage
from tasks.versioning import repository


@dataclass(frozen=True)
class StageRun:
    """Whether a stage came from the cache, and how long it took."""

    name: str
    cached: bool
    seconds: float


def stage_key(stage: str, plan: StagePlan, inputs: Mapping[str, Path]) -> str:
    """Return a digest that two runs of a stage share just when they have the same settings, code and inputs."""
    files = {name: sorted(path.iterdir()) if path.is_dir() else [path] for name, path in inputs.items()}
    return value_digest([stage, plan, {name: list(map(file_digest, paths)) for name, paths in files.items()}])


def _cached_weights_first(work: Callable[[], None]) -> None:
    """Left to itself, timm asks huggingface.co about weights that it already has, at every stage."""
    from huggingface_hub import constants

    setting = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = True
    try:
        work()
    except WeightsUnavailable:
        constants.HF_HUB_OFFLINE = setting
        say("Downloading pretrained weights.")
        work()
    finally:
        constants.HF_HUB_OFFLINE = setting


def trained_ahead(workspace: Workspace, key: str) -> Path:
    """Return where tuning leaves a stage that it has trained just as the final run would, by its `stage_key`."""
    return workspace.state / "trials" / "in full" / key


def _common_parent(features: Path, model: Model, stage: str) -> Path:
    return features / f"{model.name}-{stage}"


def _common_folder(features: Path, model: Model, stage: str, plan: StagePlan, inputs: Mapping[str, Path]) -> Path:
    """Return the folder that a stage's trials have in common with its final run. That of earlier data is dropped."""
    shared = {"code": plan.get("code"), "seed": plan["seed"]}
    folder = _common_parent(features, model, stage) / stage_key(stage, shared, inputs)
    for earlier in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(earlier)
    return folder


def train(
    scratch: Path,
    model: Model,
    stage: str,
    plan: StagePlan,
    inputs: Mapping[str, Path],
    out: Path,
    label: str,
    run: Run,
) -> None:
    """Train one stage. This gives `run` its seed, folders and progress bar.

    Checkpoints lie in `scratch`, since DVC deletes `out` before a stage runs.
    """
    checkpoints = scratch / "checkpoints" / stage_key(stage, plan, inputs)
    common = _common_folder(run.features, model, stage, plan, inputs) if run.features else None
    config = stage_config(model, stage, plan["settings"], PLAN)
    out.mkdir(parents=True, exist_ok=True)
    with bar(label) as advance:
        run = replace(run, seed=plan["seed"], checkpoints=checkpoints, common=common, progress=advance)
        try:
            _cached_weights_first(lambda: resolve_name(model.family.stages[stage].function)(config, inputs, out, run))
        except TrainingError as error:
            kind = Diverged if isinstance(error, NotANumber) else UsageError
            raise kind(f"{model.name}.{stage} stopped: {error}") from error
        except WeightsUnavailable as error:
            raise ServiceError(str(error)) from error
    shutil.rmtree(checkpoints, ignore_errors=True)


def prepare(workspace: Workspace, model: Model, plan: StagePlan, outputs: Mapping[str, Path]) -> None:
    """Write a pack for each split in `outputs`.

    It is the one stage that reads photos. Test photos are not packed, since gates read them as `predict` does.
    """
    folder = workspace.data(model.name)
    samples = read_manifest(folder)
    config = stage_config(model, PREPARE, plan["settings"], PLAN)
    classes = model.family.classes(in_split(samples, "train") + in_split(samples, "val"))
    for split, path in outputs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        packed = each(
            f"{model.name}: packing {split}",
            lambda sample: list(model.family.pack(sample, folder, classes, config)),
            in_split(samples, split),
        )
        sensors = {sample.sensor(folder) for sample in in_split(samples, split)}
        sensor = sensors.pop() if len(sensors) == 1 else ""
        write_pack(path, (arrays for of_sample in packed for arrays in of_sample), classes, sensor)


def run_planned(workspace: Workspace, model: Model, stage: str, plan: StagePlan, run: Run | None = None) -> None:
    """Run one stage with this plan, without DVC. A missing input raises UsageError."""
    paths = node(model.name, stage)
    inputs, outputs = ({key: workspace.root / p for key, p in side.items()} for side in (paths.inputs, paths.outputs))
    missing = [path for path in inputs.values() if not path.exists()]
    if missing:
        raise UsageError(f"{stage} needs {missing[0]}. Run `dvc repro`, which makes it first.")
    if stage == PREPARE:
        prepare(workspace, model, plan, outputs)
        return
    ready = trained_ahead(workspace, stage_key(stage, plan, inputs))
    if ready.exists():
        shutil.rmtree(outputs[stage], ignore_errors=True)
        shutil.move(ready, outputs[stage])
    else:
        run = replace(run or Run(), features=workspace.features)
        train(workspace.state, model, stage, plan, inputs, outputs[stage], f"{model.name}: {stage}", run)
    shutil.rmtree(_common_parent(workspace.features, model, stage), ignore_errors=True)


def run_stage(workspace: Workspace, name: str) -> None:
    """Run `plan`, `STAGE@MODEL` or `score@MODEL-RECIPE`, as `dvc repro` asks. Any other name raises UsageError."""
    if name == "plan":
        refresh_for_dvc(workspace)
        write_plan(workspace)
        return
    stage, at, family_name = name.partition("@")
    if not at:
        raise UsageError(f"A stage is named `plan` or STAGE@FAMILY, as `dvc stage list` shows; not {name!r}.")
    if stage == SCORE:
        run_score_stage(workspace, family_name)
        return
    model = model_named(family_name)
    plans = planned(workspace, model)
    if stage not in plans:
        raise UsageError(f"{PLAN}: {unknown(f'{model.name} stage', stage, plans)}")
    run_planned(workspace, model, stage, plans[stage])


def update_plan(workspace: Workspace) -> None:
    """Write `plan.yaml`, and have DVC record it. It always runs, since DVC cannot see that the code changed."""
    repository.reproduce(workspace, "plan", lambda: write_plan(workspace), force=True)


def update_stage(workspace: Workspace, model: Model, stage: str, recipe_run: RecipeRun) -> StageRun:
    """Run a stage unless DVC has its outputs for these inputs, and have DVC record it. MLflow follows it live."""

    def run() -> None:
        followed = None if stage == PREPARE else Run(record=recipe_run.follow(stage))
        run_planned(workspace, model, stage, planned(workspace, model)[stage], followed)

    start = time.monotonic()
    cached = repository.reproduce(workspace, f"{stage}@{model.name}", run)
    result = StageRun(stage, cached, round(time.monotonic() - start, 2))
    say(f"{model.name}: {stage} " + ("is up to date" if cached else f"took {result.seconds:.0f} s"))
    return result


def is_applied_experiment(workspace: Workspace, model: Model, recipe: str) -> bool:
    """Return whether `dvc exp run` has trained this recipe on today's data and settings. Tuning would undo that."""
    if not is_experiment(workspace) or "trials" in flags_by_model(workspace)[model.name]:
        return False
    return repository.are_current(workspace, [f"{stage.name}@{model.name}" for stage in recipe_stages(model, recipe)])
