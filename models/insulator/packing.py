"""What a detector's pack holds of a photo beside its scaled picture and boxes, and how that is read back.

Each photo has a close-up of each insulator. A validation photo is also there whole, as a file, since thresholds are
chosen through the whole pipeline. NumPy and Pillow only.
"""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..packs import Arrays
from .inference import rescale, share_inside, window

CLOSEUP_MARGIN = 0.2
"""Wider than a window's, so that the views can differ."""


@dataclass(frozen=True)
class Closeup:
    """An insulator, in its own pixels."""

    picture: np.ndarray
    part: list[float]
    boxes: np.ndarray
    """Those of its faults, and after them the ignored ones."""
    labels: np.ndarray
    ignored_labels: np.ndarray


def pack_closeups(pixels: np.ndarray, parts: np.ndarray, factors: np.ndarray, most_pixels: int) -> Arrays:
    """Return the arrays for these boxes of a photo. `factors` take the photo's boxes to the scaled picture."""
    windows = [window(part, pixels, CLOSEUP_MARGIN) for part in parts.tolist()]
    arrays = {"parts": parts * factors, "windows": np.array(windows, np.float32).reshape(-1, 4) * factors}
    for number, (x0, y0, x1, y1) in enumerate(windows):
        shrink = min(math.sqrt(most_pixels / ((x1 - x0) * (y1 - y0))), 1)
        arrays[f"closeup {number}"] = rescale(pixels[y0:y1, x0:x1], round(max(x1 - x0, y1 - y0) * shrink))[0]
    return arrays


def closeups(sample: Arrays, faults: Sequence[int]) -> Iterator[Closeup]:
    """Yield a sample's close-ups. Their labels number the classes in `faults`."""
    boxes = np.concatenate([sample["boxes"], sample.get("ignored_boxes", np.zeros((0, 4)))])
    labels = np.concatenate([sample["labels"], sample.get("ignored_labels", np.zeros(0, int))])
    ignored = np.arange(len(boxes)) >= len(sample["boxes"])
    for number, (part, where) in enumerate(zip(sample["parts"], sample["windows"], strict=True)):
        picture = sample[f"closeup {number}"]
        origin = np.tile(where[:2], 2)
        factors = np.tile(picture.shape[1::-1] / (where[2:] - where[:2]), 2)
        shown = np.isin(labels, faults) & np.array([share_inside(box, where) > 0 for box in boxes], bool)
        numbers = np.searchsorted(faults, labels)
        yield Closeup(
            picture,
            ((part - origin) * factors).tolist(),
            (boxes[shown] - origin) * factors,
            numbers[shown & ~ignored],
            numbers[shown & ignored],
        )


def pack_photo(content: bytes, pixels: np.ndarray) -> Arrays:
    """Return the photo's own file if plain decoding gives these pixels, and else a PNG of them."""
    arrays = {"photo": np.frombuffer(content, np.uint8)}
    with suppress(OSError, ValueError):
        if np.array_equal(whole_photo(arrays), pixels):
            return arrays
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return {"photo": np.frombuffer(file.getvalue(), np.uint8)}


def whole_photo(sample: Arrays) -> np.ndarray:
    """Return a validation sample's photo at full size."""
    with Image.open(io.BytesIO(sample["photo"].tobytes())) as image:
        return np.asarray(image.convert("RGB"))
