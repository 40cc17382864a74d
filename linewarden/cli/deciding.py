"""Commands for reviewers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linewarden.cli import output
from linewarden.cli.options import (
    FamilyName,
    Json,
    Key,
    Number,
    OptionalFamily,
    OptionalNumber,
    Reason,
    file_to_write,
    here,
)
from tasks.core.errors import UsageError
from tasks.settings.models import model_named

if TYPE_CHECKING:
    from tasks.ledger.chain import Entry
    from tasks.lineage.backward import Usage

PANEL = "Review"
app = typer.Typer()
reviewers = typer.Typer(no_args_is_help=True, help="Enrol the SSH keys that must sign decisions.")
app.add_typer(reviewers, name="reviewers", rich_help_panel=PANEL)

Port = Annotated[
    int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. Without it, the workspace's own or a free one.")
]
Reviewer = Annotated[str, typer.Argument(metavar="EMAIL", help="The reviewer's git e-mail address.")]
PublicKey = Annotated[Path, typer.Argument(metavar="KEY.pub")]


def _finish(entry: Entry[Any], outcome: str, uses: Sequence[Usage] | None = None) -> None:
    head = entry.head
    value = {"family": entry.family or None, "actor": entry.actor, "signed": bool(entry.signature), "ledger_head": head}

    def show() -> None:
        output.show(f"Ledger head: {head}")
        rows = ((use.action, use.name, output.local(use.time), use.actor) for use in uses or ())
        output.table("Made with the model that was taken down", ["", "Name", "When", "By"], rows)

    output.finish(value | dict(entry.record) | ({} if uses is None else {"made_with_it": uses}), show, outcome)


@app.command(rich_help_panel=PANEL)
def review(
    family: OptionalFamily = None,
    number: OptionalNumber = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", callback=file_to_write, help="Save FAMILY's page as one file.")
    ] = None,
    port: Port = 0,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Serve the review pages. With a FAMILY, print its candidate's review instead."""
    workspace = here()
    if family is None:
        if out:
            raise UsageError("--out needs a family: linewarden review FAMILY [VERSION] --out FILE.html")
        from linewarden.review.server import serve

        serve(workspace, port, key, lambda url: output.finish({"url": url}, None, f"Open {url} (Ctrl-C stops it)."))
        return

    from linewarden.cli.views import show_review
    from tasks.lineage.review import candidate_review

    found = candidate_review(workspace, model_named(family), number)
    advice = found.refusal or f'Next: `linewarden approve {family} {found.model.version} --reason "..."`, or `reject`.'
    if out:
        from linewarden.review.pages import save_candidate_page

        save_candidate_page(workspace, found, out)
        advice = f"Saved {out}. {advice}"
    output.finish(found, lambda: show_review(found), advice)


@app.command(rich_help_panel=PANEL)
def ui(port: Port = 0, key: Key = None, as_json: Json = False) -> None:
    """Serve the review pages, and those of Prefect, MLflow and Optuna."""
    from linewarden.review.neighbours import neighbours
    from linewarden.review.server import serve

    workspace = here()
    with neighbours(workspace) as urls:

        def announce(url: str) -> None:
            pages = {"Review": url, **urls}
            # As plain lines, since a table would fold an address.
            lines = "\n".join(f"{name + ':':9}{address}" for name, address in pages.items())
            value = {name.lower(): address for name, address in pages.items()}
            output.finish(value, lambda: output.show(lines), "Open these addresses. Ctrl-C stops their servers.")

        serve(workspace, port, key, announce)


@app.command(rich_help_panel=PANEL)
def approve(family: FamilyName, number: Number, reason: Reason, key: Key = None, as_json: Json = False) -> None:
    """Make the challenger the champion."""
    from flows import events
    from tasks.promotion import decisions

    workspace = here()
    entry = decisions.approve(workspace, family, number, reason, key)
    events.decided(workspace, entry)
    marked = ", self-approved" if entry.record.self_approved else ""
    promoted = f"{family} {number} is the champion{marked}. Next: `linewarden predict {family} PHOTOS --out DIR`."
    _finish(entry, f"Recorded. {family} {number} waits for another approval." if entry.record.awaits_more else promoted)


@app.command(rich_help_panel=PANEL)
def reject(family: FamilyName, number: Number, reason: Reason, key: Key = None, as_json: Json = False) -> None:
    """Turn the challenger down."""
    from tasks.promotion import decisions

    entry = decisions.reject(here(), family, number, reason, key)
    _finish(entry, f"{family} {number} is rejected. Only `linewarden gate {family} {number}` puts it forward again.")


@app.command(rich_help_panel=PANEL)
def rollback(
    family: FamilyName,
    reason: Reason,
    to: Annotated[str | None, typer.Option(metavar="N|none", help="Without it, the previous champion.")] = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Take the champion down at once, for an earlier one or for none."""
    from flows import events
    from tasks.ledger.history import History
    from tasks.lineage.backward import usages
    from tasks.promotion import decisions

    workspace = here()
    entry = decisions.rollback(workspace, family, reason, decisions.rollback_target(to), key)
    events.decided(workspace, entry)
    decision = entry.record
    made = usages(History.of(workspace), family, decision.champion)
    now = f"the champion is version {decision.version}" if decision.version else "there is no champion"
    _finish(entry, f"Rolled back {family} {decision.champion or ''}: {now}. Next: `linewarden status`.", made)


@reviewers.command("list")
def list_reviewers(as_json: Json = False) -> None:
    """Who is enrolled."""
    from tasks.ledger.history import History

    keys = dict(History.of(here()).keys)
    rows = [(name, key) for name, own in keys.items() for key in own]
    advice = "Decisions must be signed by these keys." if keys else "No key is enrolled, so names are self-asserted."
    output.finish(keys, lambda: output.table("Reviewers", ["Reviewer", "Key"], rows), advice)


@reviewers.command()
def add(reviewer: Reviewer, public_key: PublicKey, key: Key = None, as_json: Json = False) -> None:
    """Enrol a key. After the first, an enrolled reviewer must sign this."""
    from tasks.promotion.reviewers import change_reviewers

    _finish(change_reviewers(here(), "add", reviewer, public_key, "", key), f"{reviewer} can sign decisions.")


@reviewers.command()
def remove(reviewer: Reviewer, reason: Reason, key: Key = None, as_json: Json = False) -> None:
    """Take a reviewer's keys out. What they signed before stays valid."""
    from tasks.promotion.reviewers import change_reviewers

    _finish(change_reviewers(here(), "remove", reviewer, None, reason, key), f"{reviewer} can no longer decide.")


@reviewers.command()
def recover(public_key: PublicKey, reason: Reason, key: Key = None, as_json: Json = False) -> None:
    """Replace all keys with a new one of yours, when the last is lost. Every audit reports it."""
    from tasks.promotion.reviewers import change_reviewers

    workspace = here()
    entry = change_reviewers(workspace, "recover", workspace.actor, public_key, reason, key or public_key)
    _finish(entry, f"{workspace.actor} is now the only reviewer. Next: `linewarden reviewers add` for the others.")
