"""A trained recipe's validation metrics and training curves, as outputs of DVC's graph."""

import csv
import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from models.folders import CURVES
from tasks.core.errors import UsageError, unknown
from tasks.core.progress import say
from tasks.core.workspace import SCORES, Workspace
from tasks.evaluation.scoring import Row, metrics_of, rank, score_split
from tasks.formats.manifest import in_split, read_manifest
from tasks.inference.loading import Runnable
from tasks.ledger.records import Metrics
from tasks.settings.graph import PREPARE, SCORE, node
from tasks.settings.models import Model, model_named, model_names
from tasks.settings.plan import recipe_stages, scored_name
from tasks.versioning import repository


@dataclass(frozen=True)
class Trained:
    """A trained recipe with its scores on the validation split."""

    recipe: str
    folder: Path
    rows: list[Row]
    metrics: Metrics


def stage_folders(workspace: Workspace, model: Model, recipe: str) -> dict[str, Path]:
    """Return the output folder of each of a recipe's training stages, in their order."""
    names = [stage.name for stage in recipe_stages(model, recipe) if stage.name != PREPARE]
    return {name: workspace.root / node(model.name, name).outputs[name] for name in names}


def curves_of(folder: Path) -> Iterator[tuple[str, list[tuple[int, float]]]]:
    """Yield the name and the points of each curve that a stage left in its folder."""
    if (folder / CURVES).exists():
        yield from json.loads((folder / CURVES).read_bytes()).items()


def score_paths(model: Model) -> list[str]:
    """Return the files and folders in which a model's recipes have their scores."""
    return [f"{SCORES}/{scored_name(model, recipe)}{end}" for recipe in model.family.recipes for end in (".json", "")]


def _score(workspace: Workspace, model: Model, recipe: str) -> Trained:
    """It reads no ledger, which a queued DVC experiment's folder lacks."""
    folders = stage_folders(workspace, model, recipe)
    final = folders[model.family.recipes[recipe].final]
    if not final.exists():
        raise UsageError(f"{SCORE} needs {final}. Run `dvc repro`, which makes it first.")
    rows = score_split(workspace, model, Runnable(final), in_split(read_manifest(workspace.data(model.name)), "val"))
    trained = Trained(recipe, final, rows, metrics_of(model.family, rows))
    say(f"{model.name} {recipe}: validation {model.family.primary} {rank(model.family, trained.metrics)[0]:.4f}")
    return trained


def _write(workspace: Workspace, model: Model, trained: Trained) -> None:
    """DVC plots the last column of each table."""
    plots = workspace.root / SCORES / scored_name(model, trained.recipe)
    shutil.rmtree(plots, ignore_errors=True)
    plots.mkdir(parents=True)
    metrics = {f"val_{name}": value for name, value in trained.metrics.items() if value is not None}
    plots.with_name(f"{plots.name}.json").write_text(json.dumps(metrics, indent=2) + "\n")
    for stage, folder in stage_folders(workspace, model, trained.recipe).items():
        for curve, points in curves_of(folder):
            name = re.sub(r"\W+", "_", curve)
            with (plots / f"{stage}-{name}.csv").open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([("step", name), *points])


def run_score_stage(workspace: Workspace, name: str) -> None:
    """Run `score@MODEL-RECIPE`, as `dvc repro` asks. An unknown name raises UsageError."""
    models = map(model_named, model_names())
    known = {scored_name(model, recipe): (model, recipe) for model in models for recipe in model.family.recipes}
    if name not in known:
        raise UsageError(f"{SCORE}: {unknown('recipe', name, known)}")
    model, recipe = known[name]
    _write(workspace, model, _score(workspace, model, recipe))


def validate_recipe(workspace: Workspace, model: Model, recipe: str) -> Trained:
    """Score a recipe on the validation split, and have DVC record that.

    The model always runs, since a file that anyone can edit must not choose the candidate.
    """
    trained = _score(workspace, model, recipe)
    stage = f"{SCORE}@{scored_name(model, recipe)}"
    repository.reproduce(workspace, stage, lambda: _write(workspace, model, trained), force=True)
    return trained
