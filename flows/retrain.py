"""Version, validate, tune, train, register, gate."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import State

from flows import events, states, steps
from flows.abandoned import sole_run
from flows.artifacts import show_candidate
from flows.runners import job_runner
from flows.training import Training, model_subflow, rename_run
from tasks.core.errors import LinewardenError
from tasks.core.jobs import Runner
from tasks.core.workspace import Workspace
from tasks.operations.opening import workspace_at
from tasks.promotion.candidates import Failure, Retrained, candidate
from tasks.settings.models import Model, model_named
from tasks.training.stages import StageRun
from tasks.training.unchanged import cached_result, inputs_digest, remember


def train_model(
    workspace: Workspace, model: Model, uncommitted: list[str], runner: Runner
) -> tuple[int, bool, list[StageRun]]:
    """Return the version, whether it is new, and its stages."""
    cached = cached_result(workspace, model)
    if cached:
        return cached[0], False, cached[1]
    training = Training(workspace, model, runner)
    suite_run = training.ready_data()
    recipes = [training.train(recipe) for recipe in training.recipes]
    stages = list(training.stages.values())
    with training.progress.step("registering"):
        number, new = steps.register(workspace, model, recipes, stages, suite_run, str(flow_run.id), uncommitted)
    return number, new, stages


def retrain_model(workspace: Workspace, model: Model, uncommitted: list[str], runner: Runner) -> State[Any]:
    try:
        number, new, stages = train_model(workspace, model, uncommitted, runner)
        gated = steps.gate_if_due(workspace, model, number)
    except LinewardenError as error:
        failure = Failure(family=model.name, error=str(error), status=error.status)
        return states.of_retrain(Retrained(failures=[failure]))
    result = candidate(workspace, model, number, new=new, gated=gated, stages=stages)
    if new or gated:
        rename_run(f"{model.name} {number}")
        show_candidate(workspace, model, result)
        events.gated(workspace, result)
    return states.of_retrain(Retrained(models=[result]))


def retrain_models(workspace: Workspace, families: list[str], flags: dict[str, Any]) -> State[Any]:
    """Each model has a subflow. One's failure leaves the others to finish."""
    result = Retrained()
    with sole_run(workspace), job_runner() as runner:
        uncommitted = steps.begin(workspace, families, flags)
        inputs = {name: inputs_digest(workspace, model_named(name)) for name in families}
        for name in families:
            done = model_subflow(
                "retrain-model", name, lambda model: retrain_model(workspace, model, uncommitted, runner)
            )
            result.models += done.models
            result.failures += done.failures
        for done in result.models:
            stages = [stage.name for stage in done.stages]
            remember(workspace, model_named(done.family), inputs[done.family], done.version, stages)
    events.send_waiting(workspace)
    return states.of_retrain(result)


@flow(
    name="retrain", flow_run_name=lambda: f"retrain {', '.join(flow_run.parameters['families'])}", persist_result=False
)
def retrain(root: Path, actor: str, families: list[str], flags: dict[str, Any]) -> State[Any]:
    """Tune, train, register and gate these models. `flags` are settings for this run alone."""
    return states.unless_stopped(lambda: retrain_models(workspace_at(root, actor), families, flags))
