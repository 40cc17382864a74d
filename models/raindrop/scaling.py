"""Cleans a large photo at the scale that the restorer was trained on. NumPy and Pillow only."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops

CHANGED_LEVELS = 16


class Cleaning:
    """What a restorer would change in a photo. Drops on a lens cover the same share of it at any size."""

    def __init__(self, clean: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, training_side: int) -> None:
        self._pixels = pixels
        self._small = pixels
        if max(pixels.shape) > 1.5 * training_side:
            height, width = (max(round(length * training_side / max(pixels.shape)), 1) for length in pixels.shape[:2])
            small = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
            self._small = np.asarray(small)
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
