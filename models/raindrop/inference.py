"""Cleans photos of any size, tile by tile, round any runner of the network. NumPy only: exports carry this file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

Runner = Callable[[np.ndarray], Sequence[np.ndarray]]
MULTIPLE = 16
TILE = 1024
MARGIN = 160
"""Context round a tile, which is cleaned and thrown away."""


@dataclass(frozen=True)
class Cleaned:
    picture: np.ndarray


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


def answer(run: Runner, spec: Any, pictures: Sequence[np.ndarray]) -> list[Cleaned]:
    return [Cleaned(_clean(run, picture)) for picture in pictures]
