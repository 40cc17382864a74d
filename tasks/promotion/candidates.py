"""The end of a retrain: gating a candidate where that is due, and what the retrain reports."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from tasks.core.errors import ServiceError
from tasks.core.progress import busy, warn
from tasks.core.workspace import Workspace
from tasks.datasets.catching_up import catch_up
from tasks.datasets.restoring import photos_at
from tasks.datasets.unchecked import unchecked_entries
from tasks.datasets.versions import samples_of
from tasks.evaluation.figures import draw_figures, draw_worst
from tasks.evaluation.scoring import decode_rows, preview_path
from tasks.formats.manifest import in_split
from tasks.ledger.history import History
from tasks.ledger.records import Gate, GateReport, Metrics
from tasks.promotion.decisions import what_moved
from tasks.promotion.gating import gate_version
from tasks.settings.models import Model
from tasks.settings.policy import load_policy, missing_bounds
from tasks.training.stages import StageRun


class Candidate(BaseModel):
    """A gated version, as a retrain or `gate` reports it."""

    family: str
    version: int
    recipe: str
    new: bool
    gated: bool
    """Whether this run made its gate report."""
    state: str
    passed: bool
    metrics: Metrics
    gates: tuple[Gate, ...]
    lacks: str | None
    """The bounds that the policy of its report lacks, as advice."""
    stages: tuple[StageRun, ...]

    @property
    def summary(self) -> str:
        name = f"{self.family} {self.version}"
        if not self.passed:
            return f"{name} failed its gates."
        return f"{name} waits for review." if self.state == "challenger" else f"{name} is unchanged ({self.state})."


class Failure(BaseModel):
    """Why one model's retrain stopped, with the exit status for that."""

    family: str
    error: str
    status: int


class Retrained(BaseModel):
    """The result of a retrain: a candidate or a failure for each model."""

    models: list[Candidate] = []
    failures: list[Failure] = []

    @property
    def summary(self) -> str:
        stopped = (f"{failure.family} stopped: {failure.error}" for failure in self.failures)
        return " ".join([*(model.summary for model in self.models), *stopped])


def _log_report(workspace: Workspace, model: Model, report: GateReport) -> None:
    from tasks.registry.runs import PICTURES, dataset, earlier_run

    history = History.of(workspace)[model.name]
    rows = decode_rows(workspace.store.get(report.rows))
    data = history.data_at(report.data_entry)
    samples = in_split(samples_of(workspace, data), "test")
    previews = {row.photo: preview_path(workspace, row.photo, report.model_sha256) for row in rows}
    run_id = history.version(report.version).record.mlflow_run
    with earlier_run(workspace, model, run_id) as run, tempfile.TemporaryDirectory() as scratch:
        run.metrics("test", report.metrics, dataset(model.name, data.data_version, data.counts))
        draw_figures(model.family, rows, Path(scratch, "test"))
        with photos_at(workspace, model.name, data, samples) as photos:
            draw_worst(model.family, rows, samples, photos, previews, Path(scratch, PICTURES, "worst.png"))
        Path(scratch, "gate-report.json").write_text(report.model_dump_json(indent=2), encoding="utf-8")
        run.files(Path(scratch))


def gate(workspace: Workspace, model: Model, number: int) -> None:
    """Gate a version, and show the result in MLflow. The report counts even if MLflow cannot be reached."""
    if unchecked_entries(History.of(workspace)[model.name]):
        with workspace.working():
            catch_up(workspace)
    with busy(f"{model.name} {number}: gating"):
        entry = gate_version(workspace, model, number)

        from tasks.registry.mirror import mirror

        try:
            mirror(workspace, since=entry.number)
            _log_report(workspace, model, entry.record)
        except (ServiceError, OSError) as error:
            warn(f"The gate report stands, but MLflow lacks it. `linewarden gate` makes a new one. {error}")


def gate_if_due(workspace: Workspace, model: Model, number: int) -> bool:
    """Gate a version unless its report still holds or a person turned it down. Return whether it was gated."""
    from tasks.registry.mirror import mirror

    history = History.of(workspace)[model.name]
    version = history.version(number)
    void = not version.report or bool(what_moved(history, version.report, load_policy(workspace.root)))
    due = version.state == "superseded" or (void and not version.turned_down)
    if due:
        gate(workspace, model, number)
    else:
        mirror(workspace)
    return due


def candidate(
    workspace: Workspace,
    model: Model,
    number: int,
    *,
    new: bool = False,
    gated: bool = True,
    stages: Sequence[StageRun] = (),
) -> Candidate:
    """Return the summary of a version that has a gate report. The options say what this run did."""
    version = History.of(workspace)[model.name].version(number)
    assert version.report
    return Candidate(
        family=model.name,
        version=number,
        recipe=version.record.recipe,
        new=new,
        gated=gated,
        state=version.state,
        passed=version.report.passed,
        metrics=version.report.metrics,
        gates=version.report.gates,
        lacks=missing_bounds(model, version.report.policy),
        stages=tuple(stages),
    )
