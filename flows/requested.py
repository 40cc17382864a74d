"""The flows that a person runs from Prefect's page, with `prefect deployment run`, or through an automation."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State
from pydantic import Field

from flows import events, states, steps
from flows.artifacts import Progress, show_candidate, show_validation
from flows.notify import send_waiting
from flows.retrain import retrain
from flows.runners import job_runner
from tasks.core.errors import UsageError
from tasks.core.workspace import Workspace
from tasks.datasets.ingest import Ingested, ingest
from tasks.datasets.validation import validate
from tasks.inspection import flight
from tasks.operations.opening import open_workspace
from tasks.operations.scheduling import outbox
from tasks.operations.scheduling.notices import retrain_notices
from tasks.promotion import candidates
from tasks.settings.models import model_named, model_names
from tasks.settings.params import run_flags
from tasks.training.preparation import models_to_retrain

SAVE_REPORT = "linewarden.review.flight_page:save_inspection_page"
"""The pages lie in the layer above, so this one is named and not imported."""

ModelName = Annotated[str, Field(json_schema_extra={"enum": list(model_names())})]
Actor = Annotated[str, Field(description="The git e-mail address of whoever asks. The ledger records it.")]
Folder = Annotated[str, Field(description="On the host that runs this. A relative path starts in the workspace.")]
Root = Annotated[str, Field(description="The workspace. Without it, the worker's LINEWARDEN_WORKSPACE.")]


def workspace_of(root: str = "", actor: str = "") -> Workspace:
    """A deployment that one host serves names its folder. A work pool's workers each name their own clone."""
    root = root or os.environ.get("LINEWARDEN_WORKSPACE", "")
    if not root:
        raise UsageError("Set LINEWARDEN_WORKSPACE, where the worker runs, to its clone of the workspace.")
    return open_workspace(Path(root), actor)


def _acting(root: str, actor: str) -> Workspace:
    if not actor.strip():
        raise UsageError("`actor` is empty. Give the git e-mail address of whoever asks for this run.")
    return workspace_of(root, actor.strip().casefold())


def retrain_and_tell(workspace: Workspace, families: list[str], flags: dict[str, Any]) -> State[Any]:
    """Retrain in a subflow, send the notices of that, and return the state that it ended in."""
    # A workspace's first look at the ledger must come before this run's gate reports, or they would count as old.
    send_waiting(workspace)
    try:
        names = models_to_retrain(workspace, families, flags)
        result = states.result_of(retrain(workspace.root, workspace.actor, names, flags, return_state=True))
        for notice in retrain_notices(result):
            outbox.post(workspace, notice)
    finally:
        send_waiting(workspace)
    return states.of_retrain(result)


def _refused(refusal: str, result: object) -> State[Any]:
    return Failed(name=states.REFUSED, message=f"Refused: {refusal}.", data=result)


@flow(name="validate-delivery", flow_run_name="validate {model} delivery", persist_result=False)
def validate_delivery(model: ModelName, path: Folder, root: Root = "") -> State[Any]:
    """Check a delivery against the model's expectations, and change nothing."""

    def work() -> State[Any]:
        workspace = workspace_of(root)
        report = validate(model_named(model), workspace.root / path, workspace.root).report
        show_validation(report)
        return _refused(report.refusal, report) if report.refusal else Completed(message=report.summary, data=report)

    return states.unless_stopped(work)


@flow(name="ingest-delivery", flow_run_name="ingest {model} delivery", persist_result=False)
def ingest_delivery(
    actor: Actor,
    model: ModelName,
    path: Folder,
    batch: str | None = None,
    split: Literal["train", "val", "test"] | None = None,
    readmit: bool = False,
    root: Root = "",
) -> State[Any]:
    """Validate a delivery, copy it in and version it."""

    def work() -> State[Any]:
        workspace = _acting(root, actor)
        take_in = steps.step(ingest, "ingest")
        result: Ingested = take_in(workspace, model_named(model), workspace.root / path, batch, split, readmit=readmit)
        show_validation(result.report)
        if result.report.refusal:
            events.refused_delivery(workspace, model, path, result.report.refusal)
            return _refused(result.report.refusal, result)
        if not result.data_version:
            return states.unchanged(result.summary, result)
        return Completed(message=f"{result.summary} Files: {result.report.summary}.", data=result)

    return states.unless_stopped(work)


@flow(
    name="requested-retrain",
    flow_run_name=lambda: f"retrain for {flow_run.parameters['actor']}",
    persist_result=False,
)
def requested_retrain(
    actor: Actor,
    families: Annotated[list[ModelName] | None, Field(description="Without any, all that have data.")] = None,
    flags: Annotated[dict[str, Any] | None, Field(description='Settings as for --set, such as {"seed": 1}.')] = None,
    recipe: Literal["paper", "modern"] | None = None,
    preset: Literal["smoke", "demo", "cpu", "full"] | None = None,
    trials: Annotated[int | None, Field(ge=0)] = None,
    root: Root = "",
) -> State[Any]:
    """Version, validate, tune, train, register and gate. The actor becomes an author of its models."""
    settings = run_flags(flags or {}, recipe, preset, trials)
    return states.unless_stopped(lambda: retrain_and_tell(_acting(root, actor), families or [], settings))


@flow(name="gate-version", flow_run_name="gate {model} {version}", persist_result=False)
def gate_version(actor: Actor, model: ModelName, version: Annotated[int, Field(ge=1)], root: Root = "") -> State[Any]:
    """Gate a version again, on today's test set and policy."""

    def work() -> State[Any]:
        workspace = _acting(root, actor)
        steps.step(candidates.gate, "gate")(workspace, model_named(model), version)
        result = candidates.candidate(workspace, model_named(model), version)
        show_candidate(workspace, model_named(model), result)
        events.gated(workspace, result)
        return states.of_retrain(candidates.Retrained(models=[result]))

    return states.unless_stopped(work)


@flow(
    name="inspect-flight",
    flow_run_name=lambda: f"inspect {Path(flow_run.parameters['path']).name}",
    persist_result=False,
)
def inspect_flight(actor: Actor, path: Folder, out: Folder, labels: bool = False, root: Root = "") -> State[Any]:
    """Run all champions over a flight, and write the report, the table and the map into `out`."""

    def work() -> State[Any]:
        workspace = _acting(root, actor)
        with job_runner() as runner, Progress("progress-inspection", 1).step("inspecting"):
            done = flight.inspect(workspace, workspace.root / path, workspace.root / out, labels=labels, runner=runner)
        resolve_name(SAVE_REPORT)(done)
        counts = [{"model": name, **outcomes} for name, outcomes in done.counts.items()]
        create_table_artifact(counts, "inspection", f"The outcomes of {done.photos} photos")
        message = f"{done.photos} photos. The report is {done.out / flight.REPORT}."
        if done.unread:
            return Failed(
                name=states.STOPPED, message=f"{len(done.unread)} files could not be read. {message}", data=done
            )
        return Completed(message=message, data=done)

    return states.unless_stopped(work)


REQUESTED = (validate_delivery, ingest_delivery, requested_retrain, gate_version, inspect_flight)
