"""Commands that check and change the data."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import FamilyName, Json, Photos, Reason, file_to_write, here
from tasks.core.errors import DataError
from tasks.settings.models import model_named

if TYPE_CHECKING:
    from tasks.datasets.report import DeliveryReport

app = typer.Typer()
PANEL = "Data"
LISTED = 15
Page = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", callback=file_to_write, help="Save the report as a page."),
]


def _show(report: DeliveryReport) -> None:
    output.show(report.summary)
    failed = [outcome for outcome in report.expectations if not outcome.passed]
    output.show(f"{len(report.expectations) - len(failed)} of {len(report.expectations)} expectations met")
    output.table(
        "Not met", ["Expectation", "Files"], ((o.name, o.failures or o.refusal or "a warning") for o in failed)
    )
    for status in ("quarantined", "repaired"):
        files = [file for file in report.files if file.status == status]
        title = status.title() + (f" (the first {LISTED}; --json lists all)" if len(files) > LISTED else "")
        output.table(title, ["File", "Why"], ((file.path, file.reason) for file in files[:LISTED]))
    for title, lines in (("Notes", report.notes), ("Against the champion's training data", report.drift)):
        if lines:
            output.show(output.text(f"\n{title}", "bold"))
            more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
            output.show("\n".join(f" {line}" for line in lines[:LISTED] + more))


def _save(report: DeliveryReport, delivery: Path, page: Path | None) -> str:
    if page is None:
        return ""
    from linewarden.review.pages import save_delivery_page

    save_delivery_page(report, delivery, page)
    return f" The report is in {page}."


@app.command(rich_help_panel=PANEL)
def validate(family: FamilyName, path: Photos, page: Page = None, as_json: Json = False) -> None:
    """Check a delivery, and change nothing. It needs no workspace."""
    from tasks.datasets import validation
    from tasks.operations.opening import find_workspace

    workspace = find_workspace(Path.cwd())
    checked = validation.validate(model_named(family), path, workspace.root if workspace else None)
    report = checked.report
    if workspace:
        from tasks.datasets.drift import drift_from_champion

        report.drift = drift_from_champion(workspace, model_named(family), checked.samples)
    advice = f"Next: `linewarden ingest {family} {shlex.quote(str(path))}`."
    verdict = f"Refused: {report.refusal}." if report.refusal else f"The delivery can be used. {advice}"
    output.finish(
        report, lambda: _show(report), verdict + _save(report, path, page), DataError.status * bool(report.refusal)
    )


@app.command(rich_help_panel=PANEL)
def ingest(
    family: FamilyName,
    path: Photos,
    batch: Annotated[str | None, typer.Option(help="A name for the delivery. Without it, the folder's.")] = None,
    split: Annotated[str | None, typer.Option(help="train, val or test. Without it, groups are dealt out.")] = None,
    readmit: Annotated[bool, typer.Option("--readmit", help="Take back photos that were withdrawn.")] = False,
    page: Page = None,
    as_json: Json = False,
) -> None:
    """Validate a delivery, copy it in and version it."""
    from tasks.datasets.ingest import ingest as take_in

    workspace = here()
    result = take_in(workspace, model_named(family), path, batch, split, readmit=readmit)
    report = result.report
    if report.refusal:
        from flows import events

        events.refused_delivery(workspace, family, str(path), report.refusal)
        verdict = f"Refused: {report.refusal}. The workspace is as it was."
    elif result.data_version:
        verdict = f"{result.summary} Next: `linewarden retrain {family}`."
        page = page or (workspace.state / "reports" / f"{family}-{result.batch}.html" if report.quarantined else None)
    else:
        verdict = result.summary
    value = report.model_dump() | result.model_dump(exclude={"report"})
    output.finish(
        value, lambda: _show(report), verdict + _save(report, path, page), DataError.status * bool(report.refusal)
    )


@app.command(rich_help_panel=PANEL)
def withdraw(
    family: FamilyName,
    targets: Annotated[list[str], typer.Argument(metavar="PHOTO_OR_BATCH...", help="Files, digests or batch names.")],
    reason: Reason,
    erase: Annotated[bool, typer.Option("--erase", help="Also destroy this workspace's copies.")] = False,
    as_json: Json = False,
) -> None:
    """Take photos or batches out of the data. History keeps them, unless they are erased."""
    from linewarden.cli.tracing import show_uses
    from tasks.lineage.forward import uses
    from tasks.operations import withdrawal

    workspace = here()
    photos = withdrawal.withdraw(workspace, model_named(family), targets, reason, erase=erase).record.photos
    touched = [use for use in uses(workspace, *photos) if use.family == family]
    live = sorted({f"the {use.state}" for use in touched if use.state in ("champion", "challenger")})
    verdict = (
        f"{'Erased' if erase else 'Withdrew'} {len(photos)}. They were used by {' and '.join(live) or 'no live model'}."
    )
    holders = withdrawal.models_holding(workspace, photos)
    if holders:
        verdict += f" The data of {' and '.join(holders)} still has some of them, until they are withdrawn there too."
    output.finish(
        {"withdrawn": photos, "uses": touched, "still_in": holders},
        lambda: show_uses(touched),
        f"{verdict} Next: `linewarden retrain {family}`.",
    )


@app.command(rich_help_panel=PANEL)
def data_docs(as_json: Json = False) -> None:
    """Build Great Expectations' pages of the suites and of each validation."""
    from tasks.datasets.expectations.data_docs import build_data_docs

    index = build_data_docs(here())
    output.finish({"index": index}, None, f"Open {index.as_uri()}")
