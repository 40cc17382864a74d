"""Version, validate, tune, train, register, gate."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run

from flows import steps
from flows.runners import job_runner
from tasks.core.errors import LinewardenError
from tasks.core.jobs import Runner
from tasks.core.workspace import Workspace
from tasks.operations.opening import workspace_at
from tasks.promotion.candidates import Candidate, Failure, Retrained, candidate
from tasks.settings.models import Model, model_named
from tasks.settings.plan import params_of, recipe_stages, tuned_stages
from tasks.training.stages import StageRun
from tasks.training.unchanged import cached_result, inputs_digest, remember


def train_model(
    workspace: Workspace, model: Model, uncommitted: list[str], runner: Runner
) -> tuple[int, bool, list[StageRun]]:
    """The version, whether it is new, and its stages."""
    cached = cached_result(workspace, model)
    if cached:
        return cached[0], False, cached[1]
    params = params_of(workspace, model)
    steps.version_data(workspace, model, params.general.seed)
    steps.check_data(workspace, model)
    steps.update_plan(workspace)

    runs: dict[str, StageRun] = {}
    trained = []
    for recipe in params.recipes(model):
        tuned = tuned_stages(model, recipe)
        for stage in recipe_stages(model, recipe):
            if stage not in tuned and stage.name not in runs:
                runs[stage.name] = steps.update_stage(workspace, model, stage.name)
        steps.tune(workspace, model, recipe, runner)
        steps.update_plan(workspace)
        for stage in tuned:
            runs[stage.name] = steps.update_stage(workspace, model, stage.name)
        trained.append(steps.validate_recipe(workspace, model, recipe))

    number, new = steps.register(workspace, model, trained, list(runs.values()), str(flow_run.id), uncommitted)
    return number, new, list(runs.values())


def retrain_model(workspace: Workspace, model: Model, uncommitted: list[str], runner: Runner) -> Candidate:
    number, new, runs = train_model(workspace, model, uncommitted, runner)
    gated = steps.gate_if_due(workspace, model, number)
    result = candidate(workspace, model, number, new=new, gated=gated, stages=runs)
    create_table_artifact([gate.model_dump() for gate in result.gates], "gates", f"Gates of {model.name} {number}")
    return result


@flow(name="retrain", persist_result=False)
def retrain(root: Path, actor: str, families: list[str], flags: dict[str, Any]) -> Retrained:
    """One model's failure leaves the others to finish."""
    workspace = workspace_at(root, actor)
    result = Retrained(models=[], failures=[])
    with workspace.working(), job_runner() as runner:
        uncommitted = steps.begin(workspace, families, flags)
        inputs = {name: inputs_digest(workspace, model_named(name)) for name in families}
        for name in families:
            try:
                result.models.append(retrain_model(workspace, model_named(name), uncommitted, runner))
            except LinewardenError as error:
                result.failures.append(Failure(family=name, error=str(error), status=error.status))
        for done in result.models:
            stages = [stage.name for stage in done.stages]
            remember(workspace, model_named(done.family), inputs[done.family], done.version, stages)
    return result
