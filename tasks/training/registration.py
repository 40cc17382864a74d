"""From trained recipes to a registered version: the choice on validation data, MLflow's runs, the ledger's entry."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from models.folders import WEIGHTS, file_digest, model_digest, read_card
from tasks.core.errors import ServiceError
from tasks.core.progress import busy
from tasks.core.workspace import GRAPH, LOCK, PARAMS, PLAN, RUN, TUNED, Workspace
from tasks.datasets.expectations.project import share_results
from tasks.datasets.versions import current_samples
from tasks.evaluation.scoring import rank
from tasks.formats.manifest import in_split
from tasks.ledger.chain import Entries, Ledger
from tasks.ledger.history import History
from tasks.ledger.records import Registration, StageRecord, SuiteRun
from tasks.settings import code
from tasks.settings.authors import changers
from tasks.settings.models import Model
from tasks.settings.plan import flags_by_model, params_of, planned, recipe_stages
from tasks.training.recipe_runs import RecipeRun
from tasks.training.scores import score_paths
from tasks.training.stages import StageRun
from tasks.versioning import cache, repository
from tasks.versioning.git import Git

LEAST_KIND_SHARE = 0.1


def _kinds(workspace: Workspace, model: Model) -> tuple[str, ...]:
    """The kinds of picture that make up a fair share of the training photos."""
    kinds = Counter(sample.kind for sample in in_split(current_samples(workspace, model.name), "train"))
    return tuple(sorted(kind for kind, count in kinds.items() if count >= LEAST_KIND_SHARE * kinds.total()))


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
    recipe_runs: Sequence[RecipeRun],
    runs: Sequence[StageRun],
    suite_run: SuiteRun,
    prefect_run: str,
    uncommitted: Sequence[str],
) -> tuple[int, bool]:
    """Register the recipe that is best on validation data, unless that very model already has a version.

    Returns the version, and whether it is new.
    """
    recipes = [run.trained for run in recipe_runs]
    best = max(recipes, key=lambda trained: rank(model.family, trained.metrics))
    history_now = History.of(workspace)
    history = history_now[model.name]
    digest = model_digest(best.folder)
    cache.send_stages(workspace)
    workspace.commit([PARAMS, GRAPH, RUN, TUNED, PLAN, LOCK, *score_paths(model)], f"Retrain {model.name}")
    for number, version in history.versions.items():
        if version.record.model_sha256 == digest:
            return number, False

    from tasks.training.tuning.records import tuning_record

    commit = Git(workspace.root).head()
    data = history.data[-1]
    general = params_of(workspace, model).general
    number = len(history.versions) + 1
    kinds = _kinds(workspace, model)
    tags = {"mlflow.source.git.commit": commit, "data_version": history_now.data_version}
    with busy(f"{model.name}: logging to MLflow"):
        logged = [run.name_version(number, tags, kinds if run.trained is best else None) for run in recipe_runs]
    tuning = tuning_record(workspace, model, best.recipe, general.preset)
    since = history.version(None).record.commit if history.champion else None
    card = read_card(best.folder)
    training = in_split(current_samples(workspace, model.name), "train")
    authors = {workspace.actor, *changers(workspace, PARAMS, model.name, since), *(tuning.authors if tuning else ())}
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
        kinds=kinds,
        photo_side=round(median(max(sample.width, sample.height) for sample in training)),
        data_entry=data.number,
        data_version=history_now.data_version,
        commit=commit,
        uncommitted=tuple(uncommitted),
        authors=tuple(sorted(authors)),
        stages=tuple(_stage_records(workspace, model, best.recipe, runs)),
        tuning=tuning,
        validation={trained.recipe: trained.metrics for trained in recipes},
        libraries=code.libraries(),
        machine=code.machine(),
        prefect_run=prefect_run,
        mlflow_run=logged[[trained is best for trained in recipes].index(True)],
        suite_run=suite_run,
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
    share_results(workspace)
    return number, True
