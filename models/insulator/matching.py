"""Matches found boxes to true ones as COCO does, and the precision and recall that follow. NumPy only."""

import math
from dataclasses import dataclass

import numpy as np

RECALLS = np.linspace(0, 1, 101)
IGNORED = -2
FAULT_IOU = 0.3
"""A fault counts as found at this overlap. Its edges are a matter of opinion, and a crew needs only its place."""
SOFTNESS = 0.1


@dataclass(frozen=True)
class Ignored:
    """A photo's boxes in which a found box is neither right nor wrong."""

    boxes: np.ndarray
    labels: np.ndarray
    crowds: np.ndarray
    """Which of them are COCO's crowds. The others are Pascal VOC's difficult boxes."""


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def shared_areas(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    sides = np.minimum(found[:, None, 2:], true[:, 2:]) - np.maximum(found[:, None, :2], true[:, :2])
    return sides.clip(min=0).prod(2)


def overlaps(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    shared = shared_areas(found, true)
    return shared / (areas(found)[:, None] + areas(true) - shared)


def match(
    found: np.ndarray,
    labels: np.ndarray,
    true: np.ndarray,
    true_labels: np.ndarray,
    least: float,
    ignored: Ignored | None = None,
) -> np.ndarray:
    """For each found box, best first, give the index of the true box that it takes, or -1, or `IGNORED`.

    As in VOC, a box is ignored if it fits a difficult box better than any true one. As in COCO, it is ignored if it
    takes no true box, and the share `least` of it lies in a crowd. Either must be of its own class.
    """
    iou = overlaps(found, true) * (labels[:, None] == true_labels)
    taken = np.full(len(found), -1)
    if ignored:
        same_class = labels[:, None] == ignored.labels
        difficult = (overlaps(found, ignored.boxes) * (same_class & ~ignored.crowds)).max(1, initial=0)
        taken[(difficult >= least) & (difficult > iou.max(1, initial=0))] = IGNORED
        iou[taken == IGNORED] = 0
        in_crowd = shared_areas(found, ignored.boxes) / areas(found)[:, None] * (same_class & ignored.crowds)
        taken[(in_crowd >= least).any(1)] = IGNORED
    for index in np.flatnonzero((iou >= least).any(1)):
        best = iou[index].argmax()
        if iou[index, best] >= least:
            taken[index] = best
            iou[:, best] = 0
    return taken


def precision_recall(scores: np.ndarray, hits: np.ndarray, true_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Both, after each found box in order of falling score."""
    right = hits[np.argsort(-scores, kind="stable")].cumsum()
    return right / np.arange(1, len(right) + 1), right / true_count


def average_precision(scores: np.ndarray, hits: np.ndarray, true_count: int) -> float:
    precision, recall = precision_recall(scores, hits, true_count)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(recall, RECALLS)].mean())


def best_threshold(scores: np.ndarray, hits: np.ndarray, true_count: int, beta: float = 1) -> float:
    """Return the cut with the best F-beta. A box near a cut counts in part, so one lucky box does not decide."""
    if not hits.any():
        return 0.5
    softness = SOFTNESS * scores[hits].max()
    cuts = np.linspace(0, scores[hits].max(), 101)[1:]
    kept = (1 + np.tanh((scores - cuts[:, None]) / softness)) / 2
    return float(cuts[(kept @ hits / (kept.sum(1) + beta**2 * true_count)).argmax()])


def threshold_for_recall(scores: np.ndarray, hits: np.ndarray, true_count: int, target: float) -> float | None:
    """Return the highest cut that reaches this recall, or None if none does."""
    needed = math.ceil(target * true_count - 1e-9)
    if not 0 < needed <= hits.sum():
        return None
    last = np.sort(scores[hits])[-needed]
    return float(last + scores[scores < last].max(initial=0)) / 2
