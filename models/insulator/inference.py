"""From photos of any size to boxes, round any runner of the network. NumPy and Pillow only: exports carry this file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

Runner = Callable[[np.ndarray], Sequence[np.ndarray]]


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


def rescale(picture: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture with its longer side at `side`, and the factors that take its boxes there."""
    height, width = picture.shape[:2]
    size = tuple(max(round(length * side / max(height, width)), 1) for length in (width, height))
    scaled = Image.fromarray(picture).resize((size[0], size[1]), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(scaled), np.array([size[0] / width, size[1] / height] * 2, np.float32)


def _detect(run: Runner, spec: Any, picture: np.ndarray) -> Detections:
    scaled, factors = rescale(picture, spec.side)
    boxes, scores, labels = run(scaled[None])
    corners = (boxes.astype(float) / factors).clip(0, picture.shape[1::-1] * 2).round(2).tolist()
    return Detections(
        [
            Detection(spec.classes[label], score, box, score >= spec.threshold)
            for box, score, label in zip(corners, scores.tolist(), labels.tolist(), strict=True)
            if box[2] > box[0] and box[3] > box[1]
        ]
    )


def answer(run: Runner, spec: Any, pictures: Sequence[np.ndarray]) -> list[Detections]:
    return [_detect(run, spec, picture) for picture in pictures]
