"""Commands that trace."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from linewarden.cli import auditing, output
from linewarden.cli.options import FamilyName, Json, OptionalFamily, OptionalNumber, here
from tasks.core.errors import UsageError

if TYPE_CHECKING:
    from tasks.lineage.forward import Use

PANEL = "Audit"
app = typer.Typer()
app.add_typer(auditing.app, name="audit", rich_help_panel=PANEL)


def show_uses(uses: Sequence[Use]) -> None:
    rows = ((use.family, use.version, use.state, use.split, use.photos) for use in uses)
    output.table("Used by", ["Family", "Version", "State", "Split", "Photos"], rows)


def _trace_photo(photo: str, family: str | None) -> None:
    from tasks.formats.manifest import photo_key
    from tasks.lineage.forward import uses_of

    found = [use for use in uses_of(here(), photo_key(photo)) if family in (None, use.family)]
    count = len({(use.family, use.version) for use in found})
    summary = f"{count} registered {'model' if count == 1 else 'models'} used it."
    output.finish({"uses": found}, lambda: show_uses(found), summary)


@app.command(rich_help_panel=PANEL)
def lineage(
    family: OptionalFamily = None,
    number: OptionalNumber = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="The champion of that moment.")] = None,
    photo: Annotated[str | None, typer.Option(metavar="FILE", help="Trace a file, digest or batch forward.")] = None,
    finding: Annotated[str | None, typer.Option(metavar="LINE", help="Trace a line of a report back.")] = None,
    as_json: Json = False,
) -> None:
    """Trace back from a model or a finding, or forward from a photo."""
    if sum(supplied is not None for supplied in (number, at, photo, finding)) > 1 or not (family or photo or finding):
        raise UsageError("Give FAMILY with a VERSION or --at TIME; or --photo FILE; or --finding LINE.")
    if photo:
        _trace_photo(photo, family)
        return

    from linewarden.cli.views import show_lineage
    from tasks.ledger.history import History
    from tasks.lineage import backward as trace

    workspace = here()
    preface = ""
    history = History.of(workspace)
    if finding:
        family, number = trace.model_behind(history, finding)
    assert family
    if at:
        time, local = trace.moment(at)
        number = trace.champion_at(history, family, time)
        preface = f"At {time.isoformat()}{' (no zone was given, so local time)' if local else ''} "
        preface += f"the champion was version {number}. " if number else f"{family} had no champion."
        if number is None:
            output.finish({"family": family, "version": None}, None, preface)
            return
    found = trace.lineage(workspace, history[family], history[family].version(number))
    output.finish(found, lambda: show_lineage(found), f"{preface}`linewarden audit verify` checks these records.")


@app.command(rich_help_panel=PANEL)
def diff(
    family: FamilyName,
    old: Annotated[int, typer.Argument(min=1)],
    new: Annotated[int, typer.Argument(min=1)],
    as_json: Json = False,
) -> None:
    """The photos, settings, policy and code that two versions differ by."""
    from linewarden.cli.views import show_difference
    from tasks.ledger.history import History
    from tasks.lineage.between import difference

    workspace = here()
    history = History.of(workspace)[family]
    found = difference(workspace, history, history.version(old), history.version(new))
    output.finish(found, lambda: show_difference(found), f"From {family} {old} to {new}: {found.summary}.")
