"""Version, validate, tune, train, register, gate."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run

from flows import steps
from flows.spreading import errand_runner
from tasks.errands import Runner
from tasks.errors import LinewardenError
from tasks.families import family_named
from tasks.family import Family
from tasks.retraining import Candidate, Failure, Retrained, candidate
from tasks.stages.plan import params_of, recipe_stages, tuned_stages
from tasks.stages.running import StageRun
from tasks.stages.unchanged import given, remember, standing_outcome
from tasks.workspace import Workspace


def train_family(
    workspace: Workspace, family: Family, uncommitted: list[str], runner: Runner
) -> tuple[int, bool, list[StageRun]]:
    """The version, whether it is new, and its stages."""
    if standing := standing_outcome(workspace, family):
        return standing[0], False, standing[1]
    params = params_of(workspace, family)
    steps.version_data(workspace, family, params.general.seed)
    steps.check_data(workspace, family)
    steps.update_plan(workspace)

    runs: dict[str, StageRun] = {}
    trained = []
    for recipe in params.recipes(family):
        tuned = tuned_stages(family, recipe)
        for stage in recipe_stages(family, recipe):
            if stage not in tuned and stage.name not in runs:
                runs[stage.name] = steps.update_stage(workspace, family, stage.name)
        steps.tune(workspace, family, recipe, runner)
        steps.update_plan(workspace)
        for stage in tuned:
            runs[stage.name] = steps.update_stage(workspace, family, stage.name)
        trained.append(steps.validate_recipe(workspace, family, recipe))

    number, new = steps.register(workspace, family, trained, list(runs.values()), str(flow_run.id), uncommitted)
    return number, new, list(runs.values())


def retrain_family(workspace: Workspace, family: Family, uncommitted: list[str], runner: Runner) -> Candidate:
    number, new, runs = train_family(workspace, family, uncommitted, runner)
    gated = steps.gate_if_due(workspace, family, number)
    result = candidate(workspace, family, number, new=new, gated=gated, stages=runs)
    create_table_artifact([gate.model_dump() for gate in result.gates], "gates", f"Gates of {family.name} {number}")
    return result


@flow(name="retrain", persist_result=False)
def retrain(root: Path, actor: str, families: list[str], flags: dict[str, Any]) -> Retrained:
    """One family's failure leaves the others to finish."""
    workspace, result = Workspace(root, actor), Retrained(models=[], failures=[])
    with workspace.working(), errand_runner() as runner:
        uncommitted = steps.begin(workspace, families, flags)
        seen = {name: given(workspace, family_named(name)) for name in families}
        for name in families:
            try:
                result.models.append(retrain_family(workspace, family_named(name), uncommitted, runner))
            except LinewardenError as error:
                result.failures.append(Failure(family=name, error=str(error), status=error.status))
        for model in result.models:
            stages = [stage.name for stage in model.stages]
            remember(workspace, family_named(model.family), seen[model.family], model.version, stages)
    return result
