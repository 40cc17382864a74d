"""Shows a large photo to the detector in tiles of the size that it was trained on. NumPy only."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from .inference import Detection
from .matching import areas, shared_areas

Window = tuple[int, int, int, int]
ZOOM = 2.5
"""Between one level of tiles and the next. A photo less than about this much larger than those learnt has no tiles."""
OVERLAP = 0.25
EDGE = 0.01
MOSTLY = 0.7


def windows(width: int, height: int, training_side: int) -> Iterator[Window]:
    """The whole photo, then ever smaller tiles, down to the size of the photos that were learnt from.

    A large photo may be a sharper view of the same scene, or a wider one. Only looking at both finds everything.
    """
    yield 0, 0, width, height
    longer = max(width, height)
    levels = math.floor(math.log(max(longer / training_side, 1), ZOOM) + 0.25)
    for side in np.geomspace(longer, training_side, levels + 1)[1:].round().astype(int).tolist():
        spans = [min(side, length) for length in (width, height)]
        starts = [
            np.linspace(0, length - span, math.ceil((length - span) / (span * (1 - OVERLAP))) + 1).astype(int).tolist()
            for length, span in zip((width, height), spans, strict=True)
        ]
        yield from ((x, y, x + spans[0], y + spans[1]) for x, y in product(*starts))


def _is_cut(box: list[float], window: Window, whole: Window) -> bool:
    """By an edge of its tile. The next tile, or the level above, has it whole."""
    slack = EDGE * (window[2] - window[0])
    return any(abs(side - edge) <= slack and edge != rim for side, edge, rim in zip(box, window, whole, strict=True))


def detect_at_scale(
    detect: Callable[[np.ndarray], list[Detection]], pixels: np.ndarray, training_side: int
) -> list[Detection]:
    """Best first. Of the boxes that several tiles give for one thing, the best is kept."""
    whole, *tiles = windows(pixels.shape[1], pixels.shape[0], training_side)
    found = [(0, detection) for detection in detect(pixels)]
    for number, (x0, y0, x1, y1) in enumerate(tiles, 1):
        moved = (replace(d, box=np.add(d.box, [x0, y0] * 2).round(2).tolist()) for d in detect(pixels[y0:y1, x0:x1]))
        found += [(number, d) for d in moved if d.reported and not _is_cut(d.box, (x0, y0, x1, y1), whole)]
    kept: list[tuple[int, Detection]] = []
    for tile, detection in sorted(found, key=lambda item: -item[1].score):
        box = np.array([detection.box])
        rivals = np.array([d.box for t, d in kept if t != tile and d.label == detection.label]).reshape(-1, 4)
        if not (shared_areas(box, rivals) > MOSTLY * np.minimum(areas(box), areas(rivals))).any():
            kept.append((tile, detection))
    return [detection for _, detection in kept]
