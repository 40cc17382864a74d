"""From photos of any size to boxes, round any runner of the network. NumPy and Pillow only: exports carry this file.

The first look sees the whole photo, scaled down. A model that has a close look then sees each insulator that was
found, cut from the full-size photo, and that decides on the faults there.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

Runner = Callable[..., Sequence[np.ndarray]]
Window = tuple[int, int, int, int]
CLOSE_LOOK = "close"
TOWER_CLASSES = ("tower", "杆塔")
"""As in `tasks.domain.findings`, which an export does not have."""
SOUND_CLASSES = ("insulator", "insulators", "insulator string", "绝缘子", *TOWER_CLASSES)
MARGIN = 0.08
"""Round an insulator's box, as a share of the side of a square of its area."""
LEAST_PATCHES = 4
SAME_FAULT = 0.5
"""Two windows saw the same fault if this share of the smaller box lies in the other."""


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: list[float]
    reported: bool


@dataclass(frozen=True)
class Detections:
    boxes: list[Detection]
    """Best first."""
    faults: list[str] = field(default_factory=list)
    """The model's classes that are faults."""
    why: str = ""
    """Why the photo must not count as clear, though no fault was found."""


def fault_classes(classes: Sequence[str], named: Sequence[str] | None) -> list[str]:
    """Return the classes that are faults: those `named`, or without that list all but insulators and towers."""
    return [name for name in classes if (name not in SOUND_CLASSES if named is None else name in named)]


def part_classes(classes: Sequence[str], faults: Sequence[str]) -> list[str]:
    """Return the classes of the parts that faults lie on. A tower is one only if nothing else is."""
    sound = [name for name in classes if name not in faults]
    return [name for name in sound if name not in TOWER_CLASSES] or sound


def unseen(boxes: Sequence[Detection], classes: Sequence[str], faults: Sequence[str]) -> str:
    """Return the reason if the model reports neither a part nor a fault. One that knows no part needs to see none."""
    parts = part_classes(classes, faults)
    seen = any(box.reported and box.label in (*parts, *faults) for box in boxes)
    return "no insulator seen" if parts and not seen else ""


def _resized(picture: np.ndarray, width: int, height: int, how: Image.Resampling) -> tuple[np.ndarray, np.ndarray]:
    scaled = Image.fromarray(picture).resize((width, height), how, reducing_gap=3)
    return np.asarray(scaled), np.array([width / picture.shape[1], height / picture.shape[0]] * 2, np.float32)


def rescale(picture: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the picture with its longer side at `side`, and the factors that take its boxes there."""
    width, height = (max(round(length * side / max(picture.shape[:2])), 1) for length in picture.shape[1::-1])
    return _resized(picture, width, height, Image.Resampling.BILINEAR)


def magnify(picture: np.ndarray, patches: float, patch: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the picture at the size of about so many whole patches, and the factors that take its boxes there."""
    aspect = picture.shape[1] / picture.shape[0]
    most = patches / LEAST_PATCHES
    columns, rows = (round(np.clip(math.sqrt(patches * a), LEAST_PATCHES, most)) for a in (aspect, 1 / aspect))
    return _resized(picture, columns * patch, rows * patch, Image.Resampling.BICUBIC)


def window(box: Sequence[float], picture: np.ndarray, margin: Any = MARGIN) -> Window:
    """Return the whole pixels round a box that the picture has. `margin` is one share, or one for each side."""
    height, width = picture.shape[:2]
    grown = np.add(box, np.multiply(margin, [-1, -1, 1, 1]) * math.sqrt((box[2] - box[0]) * (box[3] - box[1])))
    x0, y0 = grown[:2].round().clip(0, (width - 1, height - 1)).astype(int).tolist()
    x1, y1 = grown[2:].round().clip((x0 + 1, y0 + 1), (width, height)).astype(int).tolist()
    return x0, y0, x1, y1


def share_inside(box: Sequence[float], other: Sequence[float]) -> float:
    """Return the share of a box's area that lies in another."""
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    return max(width, 0) * max(height, 0) / ((box[2] - box[0]) * (box[3] - box[1]))


def _placed(
    outputs: Sequence[np.ndarray], factors: np.ndarray, where: Window, classes: Sequence[str], spec: Any
) -> list[Detection]:
    """Turn a network's outputs for one window into detections in the photo's pixels."""
    boxes, scores, labels = outputs
    corners = (boxes.astype(float) / factors + where[:2] * 2).clip(where[:2] * 2, where[2:] * 2).round(2).tolist()
    # A model of format 1 has one threshold for all classes.
    thresholds = [getattr(spec, "thresholds", {}).get(name, spec.threshold) for name in classes]
    return [
        Detection(classes[label], score, box, score >= thresholds[label])
        for box, score, label in zip(corners, scores.tolist(), labels.tolist(), strict=True)
        if box[2] > box[0] and box[3] > box[1]
    ]


def repeats(one: Any, other: Any) -> bool:
    """Return whether two detections are of the same thing."""
    overlap = max(share_inside(one.box, other.box), share_inside(other.box, one.box))
    return one.label == other.label and overlap > SAME_FAULT


def _look_closely(run: Runner, spec: Any, picture: np.ndarray, first: list[Detection]) -> list[Detection]:
    """Replace what the first look said of the faults on each part. What it found away from all parts stays."""
    close = spec.close
    parts = part_classes(spec.classes, spec.faults)
    windows = [window(found.box, picture) for found in first if found.reported and found.label in parts]
    seen = []
    for x0, y0, x1, y1 in windows:
        scaled, factors = magnify(picture[y0:y1, x0:x1], close["patches"], close["patch"])
        seen += _placed(run(scaled[None], CLOSE_LOOK), factors, (x0, y0, x1, y1), close["classes"], spec)
    kept: list[Detection] = []
    for found in sorted(seen, key=lambda found: -found.score):
        if found.label in close["trusted"] and not any(repeats(found, other) for other in kept):
            kept.append(found)
    for found in first:
        if found.label not in close["trusted"] or all(share_inside(found.box, w) < SAME_FAULT for w in windows):
            kept.append(found)
    return sorted(kept, key=lambda found: -found.score)


def _detect(run: Runner, spec: Any, picture: np.ndarray) -> Detections:
    scaled, factors = rescale(picture, spec.side)
    boxes = _placed(run(scaled[None]), factors, (0, 0, picture.shape[1], picture.shape[0]), spec.classes, spec)
    if getattr(spec, "close", None):
        boxes = _look_closely(run, spec, picture, boxes)
    faults = fault_classes(spec.classes, getattr(spec, "faults", None))
    return Detections(boxes, faults, unseen(boxes, spec.classes, faults))


def answer(run: Runner, spec: Any, pictures: Sequence[np.ndarray]) -> list[Detections]:
    return [_detect(run, spec, picture) for picture in pictures]
