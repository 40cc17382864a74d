"""From trained recipes to a registered version: the choice on validation data, MLflow's runs, the ledger's entry."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from models.folders import WEIGHTS, file_digest, model_digest, read_card
from tasks import code
from tasks.errors import ServiceError
from tasks.family import Family
from tasks.figures import draw_figures
from tasks.intake.data_set import current_samples
from tasks.intake.manifest import in_split
from tasks.progress import busy, say
from tasks.promotion.authors import changers
from tasks.promotion.history import History
from tasks.promotion.ledger import Entries, Ledger
from tasks.promotion.records import DataChange, Metrics, Registration, StageRecord
from tasks.scoring import Row, metrics_of, rank, score_split
from tasks.stages.graph import PREPARE, node
from tasks.stages.plan import flags_by_family, params_of, planned, recipe_stages
from tasks.stages.running import StageRun
from tasks.versioning import cache, repository
from tasks.workspace import GRAPH, LOCK, PARAMS, PLAN, RUN, TUNED, Workspace

LEAST_KIND_SHARE = 0.1


@dataclass(frozen=True)
class Trained:
    recipe: str
    folder: Path
    rows: list[Row]
    metrics: Metrics
    """On the validation split."""


def validate_recipe(workspace: Workspace, family: Family, recipe: str) -> Trained:
    folder = _output(workspace, family, family.recipes[recipe].final)
    rows = score_split(workspace, family, folder, in_split(current_samples(workspace, family.name), "val"))
    trained = Trained(recipe, folder, rows, metrics_of(family, rows))
    say(f"{family.name} {recipe}: validation {family.primary} {rank(family, trained.metrics)[0]:.4f}")
    return trained


def _output(workspace: Workspace, family: Family, stage: str, name: str | None = None) -> Path:
    return workspace.root / node(family.name, stage).outputs[name or stage]


def _log_recipe(
    workspace: Workspace, family: Family, trained: Trained, data: DataChange, tags: dict[str, str], *, chosen: bool
) -> str:
    from tasks.registry.pyfunc import save_pyfunc
    from tasks.registry.runs import new_run

    plans, general = planned(workspace, family), params_of(workspace, family).general
    stages = [stage.name for stage in recipe_stages(family, trained.recipe)]
    settings = {f"{stage}.{key}": value for stage in stages for key, value in plans[stage]["settings"].items()}
    with new_run(workspace, family, trained.recipe, tags) as run, tempfile.TemporaryDirectory() as scratch:
        run.parameters({"recipe": trained.recipe, "preset": general.preset, "seed": general.seed, **settings})
        run.data(family.name, data)
        run.metrics("val", trained.metrics)
        for stage in (stage for stage in stages if stage != PREPARE):
            run.stage(stage, _output(workspace, family, stage))
        draw_figures(family, trained.rows, Path(scratch, "validation"))
        if chosen:
            family.draw_data(_output(workspace, family, PREPARE, "train"), Path(scratch, "data"))
            save_pyfunc(family, trained.folder, Path(scratch, "model"))
        run.files(Path(scratch))
    return run.id


def _stage_records(workspace: Workspace, family: Family, recipe: str, runs: Sequence[StageRun]) -> list[StageRecord]:
    plans, hashes = planned(workspace, family), repository.recorded(workspace)
    own = {stage.name for stage in recipe_stages(family, recipe)}
    return [
        StageRecord(
            name=run.name,
            settings=plans[run.name]["settings"],
            code=plans[run.name]["code"],
            inputs=hashes[f"{run.name}@{family.name}"]["deps"],
            outputs=hashes[f"{run.name}@{family.name}"]["outs"],
            cached=run.cached,
            seconds=run.seconds,
        )
        for run in runs
        if run.name in own
    ]


def register(
    workspace: Workspace,
    family: Family,
    recipes: Sequence[Trained],
    runs: Sequence[StageRun],
    prefect_run: str,
    uncommitted: Sequence[str],
) -> tuple[int, bool]:
    """Register the recipe that is best on validation data, unless that very model already has a version.

    Returns the version, and whether it is new.
    """
    best = max(recipes, key=lambda trained: rank(family, trained.metrics))
    history_now = History.of(workspace)
    history, digest = history_now[family.name], model_digest(best.folder)
    cache.send_stages(workspace)
    workspace.commit([PARAMS, GRAPH, RUN, TUNED, PLAN, LOCK], f"Retrain {family.name}")
    for number, version in history.versions.items():
        if version.model.model_sha256 == digest:
            return number, False

    from tasks.tuning.study import tuning_record

    commit, data, general = workspace.git.head(), history.data[-1], params_of(workspace, family).general
    tags = {"mlflow.source.git.commit": commit, "prefect_run": prefect_run}
    with busy(f"{family.name}: logging to MLflow"):
        logged = {t.recipe: _log_recipe(workspace, family, t, data.record, tags, chosen=t is best) for t in recipes}
    since = history.version(None).model.commit if history.champion else None
    card, training = read_card(best.folder), in_split(current_samples(workspace, family.name), "train")
    kinds = Counter(sample.kind for sample in training)
    registration = Registration(
        version=(number := len(history.versions) + 1),
        recipe=best.recipe,
        preset=general.preset,
        seed=general.seed,
        flags=dict(flags_by_family(workspace)[family.name]),
        model_sha256=workspace.store.put_model(best.folder),
        weights_sha256=file_digest(best.folder / WEIGHTS),
        spec=card["spec"],
        pretrained=card["pretrained"],
        kinds=tuple(sorted(kind for kind, count in kinds.items() if count >= LEAST_KIND_SHARE * len(training))),
        photo_side=round(median(max(sample.width, sample.height) for sample in training)),
        data_entry=data.number,
        data_version=history_now.recorded(DataChange)[-1].record.data_version,
        commit=commit,
        uncommitted=tuple(uncommitted),
        authors=tuple(sorted({workspace.actor} | changers(workspace, PARAMS, family.name, since))),
        stages=tuple(_stage_records(workspace, family, best.recipe, runs)),
        tuning=tuning_record(workspace, family, best.recipe, general.preset),
        validation={trained.recipe: trained.metrics for trained in recipes},
        libraries=code.libraries(),
        machine=code.machine(),
        prefect_run=prefect_run,
        mlflow_run=logged[best.recipe],
    )

    def unless_overtaken(entries: Entries) -> Registration:
        if number in History(entries)[family.name].versions:
            raise ServiceError("The workspace's lock was lost, and a teammate registered a version. Run this again.")
        return registration

    # The tag keeps this version's data and stages from `dvc gc --all-tags`.
    workspace.git.tag(tag := f"{family.name}-v{number}", commit)
    if workspace.team:
        workspace.git.push_tags(tag)
    ledger = Ledger(workspace)
    ledger.append(family.name, unless_overtaken)
    ledger.commit_head(f"Register {family.name} {number}")
    return number, True
