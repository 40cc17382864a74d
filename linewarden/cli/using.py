"""Commands that put a model to work."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import FamilyName, Json, Photos, VersionOption, here
from tasks.core.errors import ServiceError
from tasks.settings.models import model_named

app = typer.Typer()
PANEL = "Use"
LISTED = 15
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")]


def _show_gaps(unread: Mapping[str, str], notes: Sequence[str]) -> None:
    output.table("Could not be read", ["File", "Why"], list(unread.items())[:LISTED])
    output.table("Notes", ["On the folder"], ([note] for note in notes[:LISTED]))


def _incomplete(unread: Mapping[str, str]) -> str:
    """Return what to tell of files that the system failed to read, or nothing if there are none."""
    if not unread:
        return ""
    name, cause = next(iter(unread.items()))
    return (
        f"Incomplete: {len(unread)} of the files and folders could not be read, such as {name or '.'} ({cause}). "
        "Check that the card or disk is connected and that you may read them, then run the same command again. "
    )


@app.command(rich_help_panel=PANEL)
def predict(family: FamilyName, path: Photos, out: Out, number: VersionOption = None, as_json: Json = False) -> None:
    """Run the champion, or any registered version, on photos."""
    from flows.launch import run_with_jobs
    from tasks.inference import predicting

    workspace = here()
    result = run_with_jobs(
        workspace, "predict", partial(predicting.predict, workspace, model_named(family), path, out, number)
    )
    approval = " (self-approved)" if result.self_approved else "" if result.approved else " (not approved)"
    findings = "" if model_named(family).family.changes_photos else f", and has findings on {result.findings}"
    skipped = f" {len(result.skipped)} were not assessed; {predicting.SKIPPED} says why." if result.skipped else ""
    declined = "".join(f" {count} got no verdict: {why}." for why, count in result.not_assessed.items())

    def show() -> None:
        output.table("Not assessed", ["File", "Why"], ((s.path, s.reason) for s in result.skipped[:LISTED]))
        _show_gaps(result.unread, result.notes)

    output.finish(
        result,
        show,
        f"{_incomplete(result.unread)}{family} {result.version}{approval} read {result.photos} photos{findings}."
        f"{declined}{skipped} See {result.predictions}.",
        ServiceError.status if result.unread else 0,
    )


@app.command(rich_help_panel=PANEL)
def evaluate(family: FamilyName, path: Photos, number: VersionOption = None, as_json: Json = False) -> None:
    """Score a model on a labelled delivery."""
    from linewarden.cli.views import show_slices
    from tasks.evaluation import deliveries

    result = deliveries.evaluate(here(), model_named(family), path, number)

    def show() -> None:
        output.table(
            f"{family} {result.version} on {result.samples} samples", ["Metric", "Value"], result.metrics.items()
        )
        show_slices(result.slices, model_named(family).family.primary)
        output.table("Left out", ["File", "Why"], ((file.path, file.reason) for file in result.quarantined[:LISTED]))

    caveat = (
        f"The model learnt from {result.learnt_from} of these photos, or from others of the same tower, place or time, "
        "so the figures flatter it."
    )
    output.finish(result, show, caveat if result.learnt_from else "The model learnt from none of these photos.")


@app.command(rich_help_panel=PANEL)
def inspect(
    path: Annotated[Path, typer.Argument(metavar="FLIGHT", help="An SD card, or any folder of photos.")],
    out: Out,
    labels: Annotated[bool, typer.Option("--labels", help="Also write the results as labels to correct.")] = False,
    as_json: Json = False,
) -> None:
    """Run all champions over a flight. A stopped run goes on where it was."""
    from flows.launch import run_with_jobs
    from linewarden.review.flight_page import save_inspection_page
    from tasks.inspection import flight

    workspace = here()
    done = run_with_jobs(workspace, "inspect", partial(flight.inspect, workspace, path, out, labels=labels))
    save_inspection_page(done)
    rows = (
        (family, *counts.values(), ", ".join(f"{why} ({count})" for why, count in done.not_assessed[family].items()))
        for family, counts in done.counts.items()
    )

    def show() -> None:
        output.table(f"{done.photos} photos", ["Family", "Finding", "Clear", "Not assessed", "Why not"], rows)
        _show_gaps(done.unread, done.notes)

    output.finish(
        done.model_dump(exclude={"stamps", "pending"}),
        show,
        f"{_incomplete(done.unread)}Open {out / flight.REPORT}. {flight.TABLE} and {flight.MAP} lie beside it.",
        ServiceError.status if done.unread else 0,
    )


@app.command(rich_help_panel=PANEL)
def export(family: FamilyName, out: Out, number: VersionOption = None, as_json: Json = False) -> None:
    """Write the champion as ONNX, with a script that needs no torch."""
    from tasks.inference import exporting

    card = exporting.export(here(), model_named(family), out, number)
    name = f"{family} {card['origin']['version']} ({card['state']})"
    output.finish(
        card, None, f"Exported {name}, checked against PyTorch. Next: `python {out / 'predict.py'} PHOTO...`."
    )
