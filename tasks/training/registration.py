"""From trained recipes to a registered version: the choice on validation data, MLflow's runs, the ledger's entry."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from models.folders import WEIGHTS, file_digest, model_digest, read_card
from tasks.core.errors import ServiceError
from tasks.core.progress import busy, say
from tasks.core.workspace import GRAPH, LOCK, PARAMS, PLAN, RUN, TUNED, Workspace
from tasks.datasets.versions import current_samples
from tasks.evaluation.figures import draw_figures
from tasks.evaluation.scoring import Row, metrics_of, rank, score_split
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable
from tasks.ledger.chain import Entries, Ledger
from tasks.ledger.history import History
from tasks.ledger.records import DataChange, Metrics, Registration, StageRecord
from tasks.settings import code
from tasks.settings.authors import changers
from tasks.settings.graph import PREPARE, node
from tasks.settings.models import Model
from tasks.settings.plan import flags_by_model, params_of, planned, recipe_stages
from tasks.training.stages import StageRun
from tasks.versioning import cache, repository
from tasks.versioning.git import Git

LEAST_KIND_SHARE = 0.1


@dataclass(frozen=True)
class Trained:
    """A trained recipe with its scores on the validation split."""

    recipe: str
    folder: Path
    rows: list[Row]
    metrics: Metrics
    """On the validation split."""


def validate_recipe(workspace: Workspace, model: Model, recipe: str) -> Trained:
    """Score a recipe's final stage on the validation split."""
    folder = _output(workspace, model, model.family.recipes[recipe].final)
    rows = score_split(workspace, model, Runnable(folder), in_split(current_samples(workspace, model.name), "val"))
    trained = Trained(recipe, folder, rows, metrics_of(model.family, rows))
    say(f"{model.name} {recipe}: validation {model.family.primary} {rank(model.family, trained.metrics)[0]:.4f}")
    return trained


def _output(workspace: Workspace, model: Model, stage: str, name: str | None = None) -> Path:
    return workspace.root / node(model.name, stage).outputs[name or stage]


def _kinds(workspace: Workspace, model: Model) -> tuple[str, ...]:
    """The kinds of picture that make up a fair share of the training photos."""
    kinds = Counter(sample.kind for sample in in_split(current_samples(workspace, model.name), "train"))
    return tuple(sorted(kind for kind, count in kinds.items() if count >= LEAST_KIND_SHARE * kinds.total()))


def _log_recipe(
    workspace: Workspace, model: Model, trained: Trained, data: DataChange, tags: dict[str, str], *, chosen: bool
) -> str:
    from tasks.registry.pyfunc import save_pyfunc
    from tasks.registry.runs import new_run

    plans = planned(workspace, model)
    general = params_of(workspace, model).general
    stages = [stage.name for stage in recipe_stages(model, trained.recipe)]
    settings = {f"{stage}.{key}": value for stage in stages for key, value in plans[stage]["settings"].items()}
    with new_run(workspace, model, trained.recipe, tags) as run, tempfile.TemporaryDirectory() as scratch:
        run.parameters({"recipe": trained.recipe, "preset": general.preset, "seed": general.seed, **settings})
        run.data(model.name, data)
        run.metrics("val", trained.metrics)
        for stage in (stage for stage in stages if stage != PREPARE):
            run.stage(stage, _output(workspace, model, stage))
        draw_figures(model.family, trained.rows, Path(scratch, "validation"))
        if chosen:
            model.family.draw_data(_output(workspace, model, PREPARE, "train"), Path(scratch, "data"))
            save_pyfunc(model.family, trained.folder, _kinds(workspace, model), Path(scratch, "model"))
        run.files(Path(scratch))
    return run.id


def _stage_records(workspace: Workspace, model: Model, recipe: str, runs: Sequence[StageRun]) -> list[StageRecord]:
    plans = planned(workspace, model)
    hashes = repository.recorded(workspace)
    own = {stage.name for stage in recipe_stages(model, recipe)}
    return [
        StageRecord(
            name=run.name,
            settings=plans[run.name]["settings"],
            code=plans[run.name]["code"],
            inputs=hashes[f"{run.name}@{model.name}"]["deps"],
            outputs=hashes[f"{run.name}@{model.name}"]["outs"],
            cached=run.cached,
            seconds=run.seconds,
        )
        for run in runs
        if run.name in own
    ]


def register(
    workspace: Workspace,
    model: Model,
    recipes: Sequence[Trained],
    runs: Sequence[StageRun],
    prefect_run: str,
    uncommitted: Sequence[str],
) -> tuple[int, bool]:
    """Register the recipe that is best on validation data, unless that very model already has a version.

    Returns the version, and whether it is new.
    """
    best = max(recipes, key=lambda trained: rank(model.family, trained.metrics))
    history_now = History.of(workspace)
    history = history_now[model.name]
    digest = model_digest(best.folder)
    cache.send_stages(workspace)
    workspace.commit([PARAMS, GRAPH, RUN, TUNED, PLAN, LOCK], f"Retrain {model.name}")
    for number, version in history.versions.items():
        if version.record.model_sha256 == digest:
            return number, False

    from tasks.training.tuning.study import tuning_record

    commit = Git(workspace.root).head()
    data = history.data[-1]
    general = params_of(workspace, model).general
    tags = {"mlflow.source.git.commit": commit, "prefect_run": prefect_run}
    with busy(f"{model.name}: logging to MLflow"):
        logged = {t.recipe: _log_recipe(workspace, model, t, data.record, tags, chosen=t is best) for t in recipes}
    since = history.version(None).record.commit if history.champion else None
    card = read_card(best.folder)
    training = in_split(current_samples(workspace, model.name), "train")
    number = len(history.versions) + 1
    registration = Registration(
        version=number,
        recipe=best.recipe,
        preset=general.preset,
        seed=general.seed,
        flags=dict(flags_by_model(workspace)[model.name]),
        model_sha256=workspace.store.put_model(best.folder),
        weights_sha256=file_digest(best.folder / WEIGHTS),
        spec=card["spec"],
        pretrained=card["pretrained"],
        kinds=_kinds(workspace, model),
        photo_side=round(median(max(sample.width, sample.height) for sample in training)),
        data_entry=data.number,
        data_version=history_now.data_version,
        commit=commit,
        uncommitted=tuple(uncommitted),
        authors=tuple(sorted({workspace.actor} | changers(workspace, PARAMS, model.name, since))),
        stages=tuple(_stage_records(workspace, model, best.recipe, runs)),
        tuning=tuning_record(workspace, model, best.recipe, general.preset),
        validation={trained.recipe: trained.metrics for trained in recipes},
        libraries=code.libraries(),
        machine=code.machine(),
        prefect_run=prefect_run,
        mlflow_run=logged[best.recipe],
    )

    def unless_overtaken(entries: Entries) -> Registration:
        if number in History(entries)[model.name].versions:
            raise ServiceError("The workspace's lock was lost, and a teammate registered a version. Run this again.")
        return registration

    # The tag keeps this version's data and stages from `dvc gc --all-tags`.
    workspace.backend.tag(f"{model.name}-v{number}", commit)
    ledger = Ledger(workspace)
    ledger.append(model.name, unless_overtaken)
    ledger.commit_head(f"Register {model.name} {number}")
    return number, True
