"""Turns a labelled photo into the arrays that the detectors train on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.glance import glance
from models.insulator.config import Prepare
from models.insulator.inference import fault_classes, part_classes, rescale
from models.insulator.packing import pack_closeups, pack_photo
from models.packs import Arrays
from tasks.core.errors import UsageError
from tasks.core.names import fold
from tasks.domain.samples import CROWD, Box, Sample


def named_faults(classes: Sequence[str], named: Sequence[str] | None) -> list[str]:
    """Return the classes that are faults under the setting `inspect.faults`. An unknown name raises UsageError."""
    folded = None if named is None else list(map(fold, named))
    for name in folded or ():
        if name not in classes:
            raise UsageError(f"params.yaml: inspect.faults: unknown class {name!r}. Known: {', '.join(classes)}.")
    return fault_classes(classes, folded)


def _corners(boxes: Sequence[Box]) -> np.ndarray:
    return np.array([box.corners for box in boxes], np.float32).reshape(-1, 4)


def pack_sample(sample: Sample, folder: Path, classes: Sequence[str], config: Prepare) -> Arrays:
    """Return the scaled photo with its boxes, and what the close look needs of the photo at full size."""
    pixels = sample.photo(folder).pixels
    picture, factors = rescale(pixels, config.side)
    faults = named_faults(classes, config.faults)
    arrays = {
        "picture": picture,
        "glance": glance(pixels),
        "boxes": _corners(sample.boxes) * factors,
        "labels": np.array([classes.index(box.label) for box in sample.boxes], np.int64),
        "faults": np.array([classes.index(name) for name in faults], np.int64),
    }
    # A class that has only ignored boxes is not learnt, so no model can find it in them.
    ignored = [item for item in sample.ignored if item.box.label in classes]
    if ignored:
        arrays["ignored_boxes"] = _corners([item.box for item in ignored]) * factors
        arrays["ignored_labels"] = np.array([classes.index(item.box.label) for item in ignored], np.int64)
        arrays["ignored_crowds"] = np.array([item.reason == CROWD for item in ignored])
    parts = part_classes(classes, faults)
    if sample.split == "val" and parts:
        arrays |= pack_photo(sample.path(folder).read_bytes(), pixels)
    shown = _corners([box for box in sample.boxes if box.label in parts])
    return {**arrays, **pack_closeups(pixels, shown, factors, config.closeup_pixels)}
