"""Shows a large photo to a model at the scale that the model learnt."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image, ImageChops

from models.insulator.answers import Detection, rescale
from models.insulator.matching import areas, shared_areas

Window = tuple[int, int, int, int]
ZOOM = 2.5
"""Between one level of tiles and the next. A photo less than about this much larger than those learnt has no tiles."""
OVERLAP = 0.25
EDGE = 0.01
MOSTLY = 0.7
CHANGED_LEVELS = 16


def windows(width: int, height: int, learnt: int) -> Iterator[Window]:
    """The whole photo, then ever smaller tiles, down to the size of the photos that were learnt from.

    A large photo may be a sharper view of the same scene, or a wider one. Only looking at both finds everything.
    """
    yield 0, 0, width, height
    longer = max(width, height)
    levels = math.floor(math.log(max(longer / learnt, 1), ZOOM) + 0.25)
    for side in np.geomspace(longer, learnt, levels + 1)[1:].round().astype(int).tolist():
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
    detect: Callable[[np.ndarray], list[Detection]], pixels: np.ndarray, learnt: int
) -> list[Detection]:
    """Best first. Of the boxes that several tiles give for one thing, the best stands."""
    whole, *tiles = windows(pixels.shape[1], pixels.shape[0], learnt)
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


class Cleaning:
    """What a restorer would change in a photo. Drops on a lens cover the same share of it at any size."""

    def __init__(self, clean: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, learnt: int) -> None:
        self._pixels = pixels
        self._small = rescale(pixels, learnt)[0] if max(pixels.shape) > 1.5 * learnt else pixels
        self._cleaned = clean(self._small)
        change = np.abs(self._cleaned.astype(np.int16) - self._small).mean(2)
        self.share = float((change > CHANGED_LEVELS).mean())

    def applied(self) -> np.ndarray:
        """The correction is scaled up and added, so that the photo keeps its fine detail."""
        if self._small is self._pixels:
            return self._cleaned
        before, after, photo = map(Image.fromarray, (self._small, self._cleaned, self._pixels))
        lighter, darker = (ImageChops.subtract(*pair).resize(photo.size) for pair in ((after, before), (before, after)))
        return np.asarray(ImageChops.subtract(ImageChops.add(photo, lighter), darker))
