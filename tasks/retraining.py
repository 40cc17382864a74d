"""The beginning and the end of a retrain, and what it reports."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from tasks.audit.restoring import photos_at
from tasks.errors import DataError, ServiceError, UsageError
from tasks.families import family_named, family_names
from tasks.family import Family
from tasks.figures import draw_figures, draw_worst
from tasks.intake.data_set import samples_of
from tasks.intake.manifest import in_split
from tasks.intake.unchecked import unchecked_entries
from tasks.progress import busy, warn
from tasks.promotion.decisions import what_moved
from tasks.promotion.gating import gate_version
from tasks.promotion.history import History
from tasks.promotion.records import Gate, GateReport, Metrics
from tasks.scoring import decode_rows, preview_path
from tasks.settings.params import Flags, load_params
from tasks.settings.policy import load_policy
from tasks.stages.plan import refresh_generated
from tasks.stages.running import StageRun
from tasks.team.catching_up import catch_up
from tasks.versioning import repository
from tasks.workspace import GATES, GRAPH, PARAMS, RUN, TUNED, Workspace


class Candidate(BaseModel):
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
    stages: tuple[StageRun, ...]


class Failure(BaseModel):
    family: str
    error: str
    status: int


class Retrained(BaseModel):
    models: list[Candidate]
    failures: list[Failure]


def families_to_retrain(workspace: Workspace, names: Sequence[str], flags: Flags) -> list[str]:
    """Check the call and the settings, before anything slow starts. No names means every family with data."""
    workspace.pull()
    params, policy, history = load_params(workspace.root, flags), load_policy(workspace.root), History.of(workspace)
    names = list(dict.fromkeys(names)) or [name for name in family_names() if history[name].data]
    if not names:
        raise DataError("There is no data to train on. Run `linewarden ingest FAMILY PATH`, or `linewarden sample`.")
    for family in map(family_named, names):
        if not history[family.name].data:
            raise DataError(f"There is no {family.name} data. Run `linewarden ingest {family.name} PATH`.")
        policy.of(family.name)
        params.recipes(family)
    for key in flags:
        if key.partition(".")[0] in {*family_names(), "intake", "inspect"} - set(names):
            raise UsageError(f"--set {key} has no bearing on a retrain of {' and '.join(names)}.")
    return names


def begin(workspace: Workspace, names: Sequence[str], flags: Flags) -> list[str]:
    """Commit the settings and flags that this run will use. Returns the settings files that had changes."""
    catch_up(workspace)
    repository.mend_record(workspace)
    uncommitted = [name for name in (PARAMS, GATES) if workspace.git.differs([name])]
    others = {name: set(family_names()) - {name} for name in names}
    refresh_generated(
        workspace, {n: {key: v for key, v in flags.items() if key.partition(".")[0] not in others[n]} for n in names}
    )
    workspace.commit([PARAMS, GATES, GRAPH, RUN, TUNED], f"Settings for a retrain of {', '.join(names)}")
    return uncommitted


def _log_report(workspace: Workspace, family: Family, report: GateReport) -> None:
    from tasks.registry.runs import PICTURES, earlier_run

    history, rows = History.of(workspace)[family.name], decode_rows(workspace.store.get(report.rows))
    data = history.data_at(report.data_entry)
    samples = in_split(samples_of(workspace, data), "test")
    previews = {row.photo: preview_path(workspace, row.photo, report.model_sha256) for row in rows}
    run_id = history.version(report.version).model.mlflow_run
    with earlier_run(workspace, family, run_id) as run, tempfile.TemporaryDirectory() as scratch:
        run.metrics("test", report.metrics)
        draw_figures(family, rows, Path(scratch, "test"))
        with photos_at(workspace, family.name, data, samples) as photos:
            draw_worst(family, rows, samples, photos, previews, Path(scratch, PICTURES, "worst.png"))
        Path(scratch, "gate-report.json").write_text(report.model_dump_json(indent=2), encoding="utf-8")
        run.files(Path(scratch))


def gate(workspace: Workspace, family: Family, number: int) -> None:
    """Gate a version, and show the result in MLflow. The report counts even if MLflow cannot be reached."""
    if unchecked_entries(History.of(workspace)[family.name]):
        with workspace.working():
            catch_up(workspace)
    with busy(f"{family.name} {number}: gating"):
        entry = gate_version(workspace, family, number)

        from tasks.registry.mirror import mirror

        try:
            mirror(workspace, since=entry.number)
            _log_report(workspace, family, entry.record)
        except (ServiceError, OSError) as error:
            warn(f"The gate report stands, but MLflow lacks it. `linewarden gate` makes a new one. {error}")


def gate_if_due(workspace: Workspace, family: Family, number: int) -> bool:
    """A report that still holds is not made again, and a retrain never puts forward what a person turned down."""
    from tasks.registry.mirror import mirror
    from tasks.registry.runs import close_abandoned

    close_abandoned(workspace, family)
    history = History.of(workspace)[family.name]
    version = history.version(number)
    void = not version.report or bool(what_moved(history, version.report, load_policy(workspace.root)))
    due = version.state == "superseded" or (void and not version.turned_down)
    if due:
        gate(workspace, family, number)
    else:
        mirror(workspace)
    return due


def candidate(
    workspace: Workspace,
    family: Family,
    number: int,
    *,
    new: bool = False,
    gated: bool = True,
    stages: Sequence[StageRun] = (),
) -> Candidate:
    version = History.of(workspace)[family.name].version(number)
    assert version.report
    return Candidate(
        family=family.name,
        version=number,
        recipe=version.model.recipe,
        new=new,
        gated=gated,
        state=version.state,
        passed=version.report.passed,
        metrics=version.report.metrics,
        gates=version.report.gates,
        stages=tuple(stages),
    )
