"""Exposure, sharpness, and a fingerprint that near copies share."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from tasks.domain.photos import PERCENTILES, STRETCHED

SIDE = 500
"""Photos are measured with their longer side at up to twice this."""
GRID = 32
BITS = 128

_WAVES = np.cos(np.pi * np.arange(GRID)[:, None] * (np.arange(GRID) + 0.5) / GRID).astype(np.float32)
_DOWN, _ACROSS = np.divmod(np.argsort(np.hypot(*np.indices((GRID, GRID))).ravel(), kind="stable")[1 : BITS + 1], GRID)
MIRROR = np.packbits(_ACROSS % 2 == 1)
"""XOR with this gives the fingerprint of the picture flipped left to right."""


@dataclass(frozen=True)
class Measures:
    brightness: float
    contrast: float
    sharpness: float
    """The steepest steps between neighbouring pixels, as a share of the picture's range: 1 for a hard edge."""
    fingerprint: bytes
    """The signs of the picture's lowest cosine frequencies."""


def measure(image: Image.Image) -> Measures:
    grey = image.convert("L")
    grey = grey.reduce(max(max(grey.size) // SIDE, 1))
    counts = np.array(grey.histogram())
    levels = np.arange(256)
    mean = counts @ levels / counts.sum()
    deviation = np.sqrt(counts @ (levels - mean) ** 2 / counts.sum())
    values = np.asarray(grey).astype(np.int16)
    if image.info.get(STRETCHED):
        # A small hot spot widens the range, and must not make the rest of its picture count as blurred.
        values = np.minimum(values, round(np.percentile(values, PERCENTILES[1])))
    steps = sum(np.bincount(np.abs(np.diff(values, axis=axis)).ravel(), minlength=256) for axis in (0, 1)).cumsum()  # type: ignore[union-attr]
    steepest = np.searchsorted(steps, 0.999 * steps[-1])
    spectrum = _WAVES @ np.asarray(grey.convert("F").resize((GRID, GRID), Image.Resampling.BILINEAR)) @ _WAVES.T
    return Measures(
        round(float(mean), 2),
        round(float(deviation), 2),
        round(float(steepest / max(int(np.ptp(values)), 1)), 4),
        np.packbits(spectrum[_DOWN, _ACROSS] > 0).tobytes(),
    )
