"""Where a score becomes a verdict. A crop is anomalous when its score is at or above the threshold."""

import numpy as np


def choose_threshold(scores: np.ndarray, anomalous: np.ndarray, target_recall: float | None = None) -> float:
    """The point where the ROC curve crosses TPR = 1 - FPR, or the highest that reaches a target recall.

    Thresholds lie half-way between neighbouring scores, so separate classes are cut in the middle of their gap.
    """
    levels = np.unique(scores).astype(float)
    cuts = np.concatenate([levels[:1], (levels[:-1] + levels[1:]) / 2])
    missed = np.searchsorted(np.sort(scores[anomalous]), cuts) / anomalous.sum()
    false_alarms = 1 - np.searchsorted(np.sort(scores[~anomalous]), cuts) / (~anomalous).sum()
    if target_recall is not None:
        return float(cuts[1 - missed >= target_recall].max())
    return float(cuts[np.lexsort((missed + false_alarms, np.abs(missed - false_alarms)))[0]])


def separation(scores: np.ndarray, anomalous: np.ndarray) -> float:
    """The area under the ROC curve: the share of (normal, anomalous) pairs in the right order, ties counting half."""
    normal = np.sort(scores[~anomalous])
    below = np.searchsorted(normal, scores[anomalous], "left") + np.searchsorted(normal, scores[anomalous], "right")
    return float(below.mean() / 2 / len(normal))
