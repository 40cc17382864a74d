"""Keeps a second flight out of the folder that holds the first one's findings.

Cards share their mount point, folder names and file names, so a flight is known only by its photos' digests.
"""

import csv
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tasks.core.errors import UsageError
from tasks.core.progress import bar
from tasks.core.store import digest
from tasks.domain.photos import PhotoError
from tasks.inference.out_folder import CLEANED, PROGRESS
from tasks.inspection.kept import kept_results
from tasks.intake.delivery import Delivery, ReadError

SAMPLED = 64
"""So many of the earlier photos are looked for, so that going on with a large flight does not read it all again."""


def _in_table(table: Path) -> dict[str, str]:
    if not table.exists():
        return {}
    try:
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.DictReader(file)
            return {row["sha256"]: row.get("path", "") for row in rows if len(row.get("sha256") or "") == 64}
    except csv.Error as error:
        raise UsageError(f"{table} is not a table of findings ({error}). Choose another --out.") from error


def _holds_half(flight: Delivery, earlier: Mapping[str, str]) -> bool:
    """`earlier` has paths by digest. The paths only say where to look first."""
    sample = sorted(earlier)[:SAMPLED]
    likely = {earlier[sha256] for sha256 in sample}
    absent = set(sample)
    with bar("Comparing with the earlier flight") as advance:
        for done, name in enumerate(sorted(flight.photos, key=lambda name: name not in likely), 1):
            with suppress(PhotoError, ReadError):
                absent.discard(digest(flight.content(name)))
            if 2 * len(absent) <= len(sample):
                return True
            advance(done, len(flight.photos))
    if not likely.isdisjoint(flight.unread) or any(name.endswith("/") for name in flight.unread):
        flight.require_read()
    return False


def require_same_flight(flight: Delivery, out: Path, table: Path) -> None:
    """Raise `UsageError` unless the flight still has at least half of the photos whose findings lie in `out`.

    If failed reads leave that open, it raises `ReadError`. It writes nothing.
    """
    if not table.exists() and not (out / PROGRESS).exists() and any(p.is_file() for p in (out / CLEANED).rglob("*")):
        raise UsageError(f"{out / CLEANED} holds files that no inspection made. Choose another --out.")
    # The table outlasts a deleted `.progress`, and a stopped run has only that.
    earlier = _in_table(table) or {result.sha256: result.path for result in kept_results(out) if result.sha256}
    if earlier and not _holds_half(flight, earlier):
        raise UsageError(
            f"{out} holds the findings of another flight: most of their {len(earlier)} photos are not in "
            f"{flight.root}. Nothing was changed. Choose another --out."
        )
