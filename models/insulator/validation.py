"""Scores a detector on the validation pack, and chooses its thresholds there."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ..packs import Arrays
from ..run import TrainingError
from .inference import Detection
from .matching import FAULT_IOU, IGNORED, Ignored, average_precision, best_threshold, match, threshold_for_recall

BETA = 2
"""Thresholds have the best F2. A missed fault costs more than a false alarm, and a missed part hides its faults."""
CURVE_PHOTOS = 48
"""A validation curve is taken on at most so many photos or insulators."""


@dataclass(frozen=True)
class Seen:
    """What a detector found in a validation sample."""

    sample: Arrays
    found: Sequence[Detection]
    size: tuple[int, ...]
    """The height and width of the picture that it was shown."""


def matched(seen: Sequence[Seen], name: str, label: int, iou: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the scores of one class's boxes, which of them are right, and how many true boxes there are."""
    scores = []
    hits = []
    for item in seen:
        sample = item.sample
        found = [detection for detection in item.found if detection.label == name]
        factors = np.tile(np.divide(sample["picture"].shape[1::-1], item.size[::-1]), 2)
        boxes = np.array([detection.box for detection in found]).reshape(-1, 4) * factors
        ignored = None
        if "ignored_boxes" in sample:
            ignored = Ignored(sample["ignored_boxes"], sample["ignored_labels"], sample["ignored_crowds"])
        taken = match(boxes, np.full(len(found), label), sample["boxes"], sample["labels"], iou, ignored)
        scores += [detection.score for detection, index in zip(found, taken, strict=True) if index != IGNORED]
        hits += (taken[taken != IGNORED] >= 0).tolist()
    return np.array(scores), np.array(hits, bool), sum(int((item.sample["labels"] == label).sum()) for item in seen)


def ap50_by_class(seen: Sequence[Seen], classes: Sequence[str]) -> dict[str, float]:
    """Return the AP50 of each class that has a true box."""
    matches = {name: matched(seen, name, label, 0.5) for label, name in enumerate(classes)}
    return {name: average_precision(*found) for name, found in matches.items() if found[2]}


def mean_ap50(seen: Sequence[Seen], classes: Sequence[str]) -> float:
    """Return the mean of those, or 0 if no class has a true box."""
    return fmean(list(ap50_by_class(seen, classes).values()) or [0])


def choose_threshold(
    seen: Sequence[Seen], classes: Sequence[str], name: str, fault: bool, target_recall: float | None
) -> float:
    """Return a class's threshold. A `target_recall` holds for faults, and one out of reach raises TrainingError."""
    scores, hits, true_count = matched(seen, name, classes.index(name), FAULT_IOU if fault else 0.5)
    if not fault or target_recall is None:
        return best_threshold(scores, hits, true_count, BETA)
    threshold = threshold_for_recall(scores, hits, true_count, target_recall)
    if threshold is None:
        raise TrainingError(
            f"no threshold reaches a recall of {target_recall:g} for {name}: at best the model finds {hits.sum()} of "
            f"the {true_count} on the validation photos. Lower target_recall, or add photos."
        )
    return threshold
