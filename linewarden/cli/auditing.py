"""The `audit` commands."""

from pathlib import Path
from typing import Annotated

import typer

from linewarden.cli import output
from linewarden.cli.options import FamilyName, Json, Number, file_to_write, here
from tasks.core.errors import Refused, UsageError
from tasks.settings.models import model_named

app = typer.Typer(no_args_is_help=True, help="Check, bundle and repeat what the ledger records.")


@app.command()
def verify(
    bundle: Annotated[Path | None, typer.Argument(metavar="[BUNDLE]", help="Without it, this workspace.")] = None,
    head: Annotated[str | None, typer.Option(help="A ledger head that you got another way.")] = None,
    signers: Annotated[Path | None, typer.Option(help="Reviewers' keys that you got another way.")] = None,
    as_json: Json = False,
) -> None:
    """Check the chain, signatures, models, manifests, photos and MLflow's aliases. It never mends."""
    if head is not None and not head.strip():
        raise UsageError("--head is empty.")
    if bundle:
        from tasks.audit.bundles import verify_bundle

        result = verify_bundle(bundle, head, signers)
    elif signers:
        raise UsageError("--signers goes with a bundle. Make one with `linewarden audit export`.")
    else:
        from tasks.audit import workspace

        result = workspace.verify(here(), head)

    def show() -> None:
        output.show("Checked " + ", ".join(f"{count} {what}" for what, count in result.checked.items()) + ".")
        output.show(f"Ledger head: {result.head}")
        for line in result.notes:
            output.show(f"Note: {line}")
        for line in result.faults:
            output.show(output.text(f"Fault: {line}", "red"))

    output.finish(result, show, f"Verdict: {result.verdict}.", Refused.status * bool(result.faults))


@app.command()
def export(
    family: FamilyName,
    number: Number,
    out: Annotated[Path, typer.Option(metavar="FILE.zip", callback=file_to_write)],
    photos: Annotated[bool, typer.Option("--photos", help="Include the photos, with the GPS in their EXIF.")] = False,
    positions: Annotated[bool, typer.Option("--positions", help="Include the table of GPS positions.")] = False,
    as_json: Json = False,
) -> None:
    """Write one archive with a version's report, manifests, decisions and weights."""
    from linewarden.review.pages import lineage_page
    from tasks.audit.bundles import export_bundle
    from tasks.ledger.history import History
    from tasks.lineage.backward import lineage

    workspace = here()
    history = History.of(workspace)[family]
    report = lineage_page(lineage(workspace, history, history.version(number)))
    entry = export_bundle(workspace, family, number, out, report, photos=photos, positions=positions)
    head = entry.head
    output.finish(
        {"bundle": out, "ledger_head": head},
        lambda: output.show(f"Ledger head: {head}"),
        f"Wrote {out}. Give the auditor the head by another way. They run `linewarden audit verify {out.name}`.",
    )


@app.command()
def reproduce(
    family: FamilyName,
    number: Number,
    retrain: Annotated[bool, typer.Option("--retrain", help="Also train it again, and compare weights.")] = False,
    as_json: Json = False,
) -> None:
    """Restore a version's data and settings in a scratch folder, and repeat its scores."""
    from tasks.audit import reproduce as repeating

    result = repeating.reproduce(here(), model_named(family), number, retrain=retrain)

    def show() -> None:
        rows = ((name, value, result.repeated.get(name)) for name, value in result.recorded.items())
        output.table(f"{family} {number}", ["Metric", "Recorded", "Now"], rows)
        output.table("Different from then", ["What"], ([line] for line in result.differences))

    verdict = "The scores repeat." if result.same_scores else "The scores do not repeat."
    verdict += {None: "", True: " The weights are the same.", False: " The weights differ."}[result.same_weights]
    output.finish(
        result, show, verdict, 0 if result.same_scores and result.same_weights is not False else Refused.status
    )
