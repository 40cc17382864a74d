"""From crops of towers to verdicts, round any runner of the network. NumPy and Pillow only: exports carry this file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

CLASSES = ("normal", "anomalous")
SIDE = 96
THUMBNAIL_SIDE = 48
BATCH = 32


@dataclass(frozen=True)
class Verdict:
    score: float
    anomalous: bool


def square(crop: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC))


def answer(run: Callable[[np.ndarray], Sequence[np.ndarray]], spec: Any, crops: Sequence[np.ndarray]) -> list[Verdict]:
    scores: list[float] = []
    for start in range(0, len(crops), BATCH):
        (logits,) = run(np.stack([square(crop, spec.side) for crop in crops[start : start + BATCH]]))
        # In double precision, so that confident scores keep their order instead of all rounding to one.
        scores += np.exp(-np.logaddexp(0, -logits.astype(float))).tolist()
    return [Verdict(score, score >= spec.threshold) for score in scores]
