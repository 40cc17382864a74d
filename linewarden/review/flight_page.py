"""An inspection's report, as one file."""

import math
from dataclasses import dataclass

from linewarden.review.pages import MOST_PICTURES, embedded, render
from tasks.core.store import write_whole
from tasks.inspection.flight import REPORT, Inspection

METRES_A_DEGREE = 111_195


@dataclass(frozen=True)
class Place:
    path: str
    outcome: str
    x: float
    y: float


def _plotted(done: Inspection) -> tuple[list[Place], float]:
    """The photos on a square of side 100, and that side in metres."""
    located = [(photo.path, photo.outcome, *photo.position) for photo in done.results() if photo.position]
    if not located:
        return [], 0
    narrowing = math.cos(math.radians(located[0][2]))
    points = [(east * narrowing, -north) for _, _, north, east in located]
    lows, highs = ([pick(axis) for axis in zip(*points, strict=True)] for pick in (min, max))
    side = max(highs[0] - lows[0], highs[1] - lows[1], 10 / METRES_A_DEGREE)
    places = [
        Place(path, outcome, *(round(50 + 100 * (point[i] - (lows[i] + highs[i]) / 2) / side, 1) for i in (0, 1)))
        for (path, outcome, _, _), point in zip(located, points, strict=True)
    ]
    return places, side * METRES_A_DEGREE


def save_inspection_page(done: Inspection) -> None:
    places, metres = _plotted(done)
    outcomes = [photo.outcome for photo in done.results()]
    page = render(
        "inspection",
        done=done,
        faulty=outcomes.count("finding"),
        unseen=outcomes.count("not assessed"),
        worst=done.worst(MOST_PICTURES),
        source=lambda photo, part: embedded(done.picture(photo, part)),
        places=places,
        metres=metres,
    )
    write_whole(done.out / REPORT, page.encode())
