"""The results that an inspection keeps under `--out`, so that a stopped run goes on where it was."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from tasks.core.store import write_whole
from tasks.inference.out_folder import CLEANED, PROGRESS, remove_cleaned
from tasks.inspection.results import Inspected

PARTS = ("marked.jpg", "original.jpg", CLEANED, "json")


def kept_file(out: Path, stamp: str, part: str = "json") -> Path:
    """Return where the result with this stamp lies, or another of its `PARTS`."""
    return out / PROGRESS / f"{stamp}.{part}"


def load(out: Path, stamp: str) -> Inspected:
    """Return the result with this stamp, which must be there."""
    return Inspected.model_validate_json(kept_file(out, stamp).read_bytes())


def kept_results(out: Path) -> Iterator[Inspected]:
    """Yield every result in `out`. A damaged file is passed over, so its photo is looked at again."""
    for file in sorted((out / PROGRESS).glob("[!.]*.json")):
        with suppress(ValidationError):
            yield Inspected.model_validate_json(file.read_bytes())


def keep(out: Path, result: Inspected) -> None:
    """Store a result, then move its cleaned photo into place, so that `cleaned/` holds nothing without a result."""
    write_whole(kept_file(out, result.stamp), result.model_dump_json().encode())
    if result.cleaned:
        (out / CLEANED / result.path).parent.mkdir(parents=True, exist_ok=True)
        kept_file(out, result.stamp, CLEANED).replace(out / CLEANED / result.path)
    else:
        remove_cleaned(out, result.path)


def prune(out: Path, stamps: Collection[str], unread: Collection[str]) -> None:
    """Remove the results that lack a current stamp, and their pictures. Those of `unread` files and folders stay."""
    folders = tuple(name for name in unread if name.endswith("/"))
    for result in kept_results(out):
        if result.stamp not in stamps and result.path not in unread and not result.path.startswith(folders):
            if result.cleaned:
                remove_cleaned(out, result.path)
            for part in PARTS:
                kept_file(out, result.stamp, part).unlink(missing_ok=True)


def finished_stamps(out: Path) -> set[str]:
    """Return the stamps of the photos that need no second look."""
    return {
        result.stamp for result in kept_results(out) if not result.cleaned or (out / CLEANED / result.path).exists()
    }
