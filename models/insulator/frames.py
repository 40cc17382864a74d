"""How a photo is brought to the scale that a detector learns at."""

import numpy as np
from PIL import Image


def rescale(picture: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture with its longer side at `side`, and the factors that take its boxes there."""
    height, width = picture.shape[:2]
    size = tuple(max(round(length * side / max(height, width)), 1) for length in (width, height))
    scaled = Image.fromarray(picture).resize((size[0], size[1]), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(scaled), np.array([size[0] / width, size[1] / height] * 2, np.float32)
