"""Cleans photos of any size, round any runner of the network. NumPy and Pillow only: exports carry this file."""

from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from PIL import Image, ImageChops

Runner = Callable[[np.ndarray], Sequence[np.ndarray]]
MULTIPLE = 16
TILE = 1024
MARGIN = 160
"""Context round a tile, which is cleaned and thrown away."""
CHANGED_LEVELS = 16
LARGER = 1.5
"""A photo this much larger than the training photos is cleaned at their size."""
FIXED_WET_SHARE = 0.012
"""The limit of a model of format 1, which stores none."""


@dataclass
class Cleaned:
    share: float
    """How much of the photo the restorer changes visibly."""
    wet: bool
    draw: InitVar[Callable[[], np.ndarray]]

    def __post_init__(self, draw: Callable[[], np.ndarray]) -> None:
        self._draw = draw

    @cached_property
    def picture(self) -> np.ndarray:
        """The cleaned photo. It is made when it is asked for, since nobody needs that of a large dry photo."""
        return self._draw()


def _clean(run: Runner, picture: np.ndarray) -> np.ndarray:
    cleaned = np.empty_like(picture)
    for y, x in product(*(range(0, length, TILE) for length in picture.shape[:2])):
        above = min(y, MARGIN)
        before = min(x, MARGIN)
        tile = picture[y - above : y + TILE + MARGIN, x - before : x + TILE + MARGIN]
        height, width = tile.shape[:2]
        (result,) = run(np.pad(tile, ((0, -height % MULTIPLE), (0, -width % MULTIPLE), (0, 0)), "edge")[None])
        cleaned[y : y + TILE, x : x + TILE] = result[0, above:height, before:width][:TILE, :TILE]
    return cleaned


def _shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    """Drops on a lens cover the same share of a photo at any size."""
    longer = max(picture.shape[:2])
    if not side or longer <= LARGER * side:
        return picture
    height, width = (max(round(length * side / longer), 1) for length in picture.shape[:2])
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3))


def _corrected(picture: np.ndarray, small: np.ndarray, cleaned: np.ndarray) -> np.ndarray:
    """The correction is scaled up and added, so that the photo keeps its fine detail."""
    if small is picture:
        return cleaned
    before, after, photo = map(Image.fromarray, (small, cleaned, picture))
    lighter, darker = (ImageChops.subtract(*pair).resize(photo.size) for pair in ((after, before), (before, after)))
    return np.asarray(ImageChops.subtract(ImageChops.add(photo, lighter), darker))


def _restore(run: Runner, spec: Any, picture: np.ndarray) -> Cleaned:
    small = _shrunk(picture, getattr(spec, "side", 0))
    cleaned = _clean(run, small)
    change = np.abs(cleaned.astype(np.int16) - small).sum(2, np.int16)
    share = float((change > 3 * CHANGED_LEVELS).mean())
    wet = share >= getattr(spec, "wet_share", FIXED_WET_SHARE)
    return Cleaned(share, wet, partial(_corrected, picture, small, cleaned))


def answer(run: Runner, spec: Any, pictures: Sequence[np.ndarray]) -> list[Cleaned]:
    return [_restore(run, spec, picture) for picture in pictures]
