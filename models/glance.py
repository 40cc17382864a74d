"""Asks a model how unlike its training photos a picture is. NumPy and Pillow only: exports carry this file."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

NETWORK = "familiarity"
SIDE = 96
BATCH = 32


def glance(picture: np.ndarray) -> np.ndarray:
    """Return the small square by which a picture of any size is judged."""
    return np.asarray(Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=3))


def distances(run: Callable[[np.ndarray, str], Sequence[np.ndarray]], pictures: Sequence[np.ndarray]) -> list[float]:
    """Return each picture's distance from the training photos. `run` takes a batch and the name of a network."""
    found: list[float] = []
    for start in range(0, len(pictures), BATCH):
        batch = np.stack([glance(picture) for picture in pictures[start : start + BATCH]])
        found += run(batch, NETWORK)[0].tolist()
    return found
