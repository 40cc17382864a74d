"""COCO's average precision, and precision and recall at the stored threshold, overall and by class and size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from models.insulator.matching import IGNORED, Ignored, areas, average_precision, match, overlaps, precision_recall
from tasks.domain.samples import CROWD, Box, IgnoredBox
from tasks.domain.scores import Curve, Scored, Values

METRICS = ("ap50", "ap", "worst_class_ap50", "precision", "recall")
LEVELS = np.linspace(0.5, 0.95, 10)
SIZES = ("small", "medium", "large")
SIZE_EDGES = (32**2, 96**2)


def _corners(truth: Sequence[Box], detections: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    true = np.array([box.corners for box in truth]).reshape(-1, 4)
    return true, np.array([detection.box for detection in detections]).reshape(-1, 4)


def match_boxes(
    truth: Sequence[Box], detections: Sequence[Any], ignored: Sequence[IgnoredBox], levels: Iterable[float]
) -> np.ndarray:
    """Return, for each IoU level and each detection, the index of the true box that it takes, or -1, or `IGNORED`."""
    true, found = _corners(truth, detections)
    true_labels, labels = (np.array([item.label for item in side], str) for side in (truth, detections))
    regions = Ignored(
        np.array([item.box.corners for item in ignored]).reshape(-1, 4),
        np.array([item.box.label for item in ignored], str),
        np.array([item.reason == CROWD for item in ignored], bool),
    )
    return np.stack([match(found, labels, true, true_labels, level, regions if ignored else None) for level in levels])


def score_photo(truth: Sequence[Box], detections: Sequence[Any], ignored: Sequence[IgnoredBox] = ()) -> Scored:
    """Match one photo's detections, best first, to its true boxes. A found box takes the size of its match.

    Its `hits` has bit n set if it matches at the n-th IoU level, and bit 10 + n if it is ignored there. One that is
    ignored at the first level is drawn, but does not count as `reported`.
    """
    true, found = _corners(truth, detections)
    taken = match_boxes(truth, detections, ignored, LEVELS)
    counted = taken[0] != IGNORED
    scores = np.array([detection.score for detection in detections])
    right = taken[0] >= 0
    true_sizes = np.digitize(areas(true), SIZE_EDGES)
    sizes = np.digitize(areas(found), SIZE_EDGES)
    sizes[right] = true_sizes[taken[0, right]]
    fits = overlaps(found, true)[right, taken[0, right]]
    reported = [detection for detection in detections if detection.reported]
    values = {
        "true_label": [box.label for box in truth],
        "true_size": true_sizes.tolist(),
        "label": [detection.label for detection in detections],
        "size": sizes.tolist(),
        "score": scores.tolist(),
        "hits": (2 ** np.arange(2 * len(LEVELS)) @ np.concatenate([taken >= 0, taken == IGNORED])).tolist(),
        "reported": [bool(counts) and item.reported for item, counts in zip(detections, counted, strict=True)],
        "drawn": [[f"{detection.label} {detection.score:.2f}", *detection.box] for detection in reported],
    }
    return Scored(float(len(true) - scores[right] @ fits + np.square(scores[counted & ~right]).sum()), values)


@dataclass(frozen=True)
class Tally:
    """The found boxes of one class or size, over many photos."""

    scores: np.ndarray
    hits: np.ndarray
    reported: np.ndarray
    true_count: int

    def at(self, level: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Give the scores and hits of the boxes that count at the n-th IoU level, and the number of true boxes."""
        counted = (self.hits >> (len(LEVELS) + level) & 1) == 0
        return self.scores[counted], self.hits[counted] >> level & 1, self.true_count

    def ap(self, levels: int = 1) -> float:
        return float(np.mean([average_precision(*self.at(level)) for level in range(levels)]))


def _column(rows: Sequence[Values], name: str, kind: type = float) -> np.ndarray:
    return np.array(list(chain.from_iterable(row[name] for row in rows)), kind)


def tallies(rows: Sequence[Values], size: int | None = None) -> dict[str, Tally]:
    """By class, for the classes that have a true box."""
    scores = _column(rows, "score")
    hits = _column(rows, "hits", int)
    reported = _column(rows, "reported", bool)
    labels = _column(rows, "label", str)
    true_labels = _column(rows, "true_label", str)
    if size is not None:
        labels[_column(rows, "size") != size] = ""
        true_labels = true_labels[_column(rows, "true_size") == size]
    classes, counts = np.unique(true_labels, return_counts=True)
    return {
        str(name): Tally(scores[labels == name], hits[labels == name], reported[labels == name], int(count))
        for name, count in zip(classes, counts, strict=True)
    }


def _of_tallies(name: str, found: Sequence[Tally]) -> float:
    if not found:
        return math.nan
    if name in ("precision", "recall"):
        right = sum(int((tally.hits[tally.reported] & 1).sum()) for tally in found)
        total = sum(tally.true_count if name == "recall" else int(tally.reported.sum()) for tally in found)
        return right / total if total else math.nan
    values = [tally.ap(len(LEVELS) if name == "ap" else 1) for tally in found]
    return min(values) if name == "worst_class_ap50" else sum(values) / len(values)


def metric(name: str, rows: Sequence[Values]) -> float:
    if name == "precision":
        # Over all reported boxes, also those of a class that these photos do not have.
        reported = _column(rows, "hits", int)[_column(rows, "reported", bool)]
        return float((reported & 1).mean()) if reported.size else math.nan
    return _of_tallies(name, list(tallies(rows).values()))


def details(rows: Sequence[Values]) -> dict[str, float]:
    parts = {f"class {name}": [tally] for name, tally in tallies(rows).items()}
    by_size = {name: tallies(rows, size) for size, name in enumerate(SIZES)}
    parts |= {f"{name} boxes": list(found.values()) for name, found in by_size.items() if found}
    names = ("ap50", "ap", "precision", "recall")
    return {f"{name}: {part}": _of_tallies(name, found) for part, found in parts.items() for name in names}


def curves(rows: Sequence[Values]) -> list[Curve]:
    drawn = []
    for name, tally in tallies(rows).items():
        precision, recall = precision_recall(*tally.at(0))
        drawn.append(Curve(f"Precision and recall: {name}", "Recall", "Precision", [0, *recall], [1, *precision]))
    return drawn
