"""A model's metrics on parts of a test set, such as one camera's photos."""

from collections import defaultdict
from collections.abc import Sequence

from tasks.evaluation.scoring import Row, finite, metrics_of
from tasks.family import Family
from tasks.ledger.records import Slice

MOST_SLICES = 60


def _by_slice(rows: Sequence[Row]) -> dict[str, list[Row]]:
    parts = defaultdict(list)
    for row in rows:
        for name in row.slices:
            parts[name].append(row)
    return parts


def slices(family: Family, rows: Sequence[Row], champion: Sequence[Row], named: Sequence[str] = ()) -> list[Slice]:
    """Return the metrics on the largest slices and on those that are `named`, beside those of the `champion` rows."""
    parts = _by_slice(rows)
    theirs = _by_slice(champion)
    largest = sorted((name for name in parts if len(parts[name]) < len(rows)), key=lambda name: -len(parts[name]))
    return [
        Slice(
            name=name,
            samples=len(parts[name]),
            groups=len({row.group for row in parts[name]}),
            metrics=metrics_of(family, parts[name]),
            champion=finite(family.metric(family.primary, [r.values for r in theirs[name]])) if theirs[name] else None,
        )
        for name in sorted({*largest[:MOST_SLICES], *(name for name in named if name in parts)})
    ]
