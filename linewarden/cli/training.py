"""Commands that train and gate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import FamilyName, Json, Number, here
from tasks.core.errors import GATES_FAILED
from tasks.settings.models import model_named, model_names

if TYPE_CHECKING:
    from tasks.ledger.records import Gate
    from tasks.promotion.candidates import Candidate, Retrained

app = typer.Typer()
PANEL = "Train"

Families = Annotated[list[str] | None, typer.Argument(metavar="[FAMILY]...", autocompletion=model_names)]
Recipe = Annotated[str | None, typer.Option(help="paper or modern. Without it, both.")]
Preset = Annotated[str | None, typer.Option(help="smoke, demo, cpu or full.")]
Trials = Annotated[int | None, typer.Option(min=0, help="Tune until the study has so many trials.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of params.yaml, for this run.")
]


def show_gates(title: str, gates: Sequence[Gate]) -> None:
    output.table(title, ["", "Gate", "Why"], ((output.mark(gate.passed), gate.name, gate.reason) for gate in gates))


def _show(model: Candidate) -> None:
    show_gates(f"{model.family} {model.version} ({model.recipe}): {model.state}", model.gates)
    if model.lacks:
        output.show(output.text(model.lacks, "yellow"))


def report_retrain(result: Retrained, preface: str = "", command: str = "linewarden") -> None:
    def show() -> None:
        for model in result.models:
            _show(model)

    advice = f" Next: `{command} review`." if result.models else ""
    statuses = [failure.status for failure in result.failures] + [GATES_FAILED for m in result.models if not m.passed]
    output.finish(result, show, preface + result.summary + advice, next(iter(statuses), 0))


@app.command(rich_help_panel=PANEL)
def retrain(
    families: Families = None,
    recipe: Recipe = None,
    preset: Preset = None,
    trials: Trials = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Version, validate, tune, train, register and gate. Without a family: all that have data."""
    from flows.launch import run_retrain
    from tasks.settings.params import parse_assignments, run_flags

    flags = run_flags(parse_assignments(assignments or []), recipe, preset, trials)
    report_retrain(run_retrain(here(), families or [], flags))


@app.command(rich_help_panel=PANEL)
def tune(
    families: Families = None,
    recipe: Recipe = None,
    preset: Preset = None,
    trials: Trials = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Run the studies alone. The next retrain on this preset trains with their winners."""
    from flows.launch import run_tune
    from linewarden.cli.views import show_tuning
    from tasks.settings.params import parse_assignments, run_flags

    result = run_tune(here(), families or [], run_flags(parse_assignments(assignments or []), recipe, preset, trials))

    def show() -> None:
        for study in result.studies:
            show_tuning(f"{study.family} {study.recipe}", study)

    output.finish(result, show, f"{result.summary} Next: `linewarden retrain`.")


@app.command(rich_help_panel=PANEL)
def gate(family: FamilyName, number: Number, as_json: Json = False) -> None:
    """Gate a version again, on today's test set and policy."""
    from flows import events
    from tasks.promotion import candidates

    workspace = here()
    candidates.gate(workspace, model_named(family), number)
    gated = candidates.candidate(workspace, model_named(family), number)
    events.gated(workspace, gated)
    advice = f"{gated.summary} Next: `linewarden review`."
    output.finish(gated, lambda: _show(gated), advice, 0 if gated.passed else GATES_FAILED)


@app.command(rich_help_panel=PANEL)
def status(as_json: Json = False) -> None:
    """Champions, challengers, last runs, and data not yet trained on."""
    from tasks.ledger.history import History
    from tasks.operations import status as overview

    families = overview.status(History.of(here()))

    def row(name: str, family: overview.ModelStatus) -> list[object]:
        run = family.last_run
        return [
            name,
            f"{family.champion} (self-approved)" if family.self_approved else family.champion,
            family.challenger,
            run and f"{run.version}, {run.state}\n{output.local(run.time)}",
            "\n".join(f"{count} {split}" for split, count in family.photos.items()) or None,
            "\n".join(family.not_trained_on[-3:]) or None,
        ]

    if any(family.challenger for family in families.values()):
        advice = "A challenger waits. Next: `linewarden review`."
    elif any(family.not_trained_on for family in families.values()):
        advice = "There is new data. Next: `linewarden retrain`."
    else:
        advice = "Nothing waits. `linewarden ingest FAMILY PATH` adds data."
    headings = ["Family", "Champion", "Challenger", "Last run", "Photos", "Not trained on"]
    output.finish(families, lambda: output.table("Status", headings, (row(*item) for item in families.items())), advice)


@app.command(hidden=True)
def stage(name: str) -> None:
    """Run one stage of dvc.yaml. This is what `dvc repro` calls."""
    from tasks.training.stages import run_stage

    workspace = here()
    with workspace.working():
        run_stage(workspace, name)
