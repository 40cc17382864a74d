"""Metrics of what a flight would report: the faults at their stored thresholds, on the photos that were assessed."""

import math
from collections.abc import Sequence

import numpy as np

from models.insulator.inference import Detections
from models.insulator.matching import FAULT_IOU, IGNORED
from tasks.domain.samples import Sample
from tasks.domain.scores import DECLINED, Values
from tasks.families.insulator.scores import match_boxes

METRICS = ("fault_recall", "fault_precision", "false_alarms", "false_clear")
OF_CLASS = ": class "


def score_photo(sample: Sample, prediction: Detections) -> Values:
    """Return a photo's true faults, and the reported ones that are right and wrong, each as a list of classes."""
    true = [box for box in sample.boxes if box.label in prediction.faults]
    reported = [found for found in prediction.boxes if found.reported and found.label in prediction.faults]
    (taken,) = match_boxes(true, reported, sample.ignored, [FAULT_IOU])
    labels = np.array([found.label for found in reported], str)
    return {
        "true_faults": [box.label for box in true],
        "right_faults": labels[taken >= 0].tolist(),
        "wrong_faults": labels[(taken < 0) & (taken != IGNORED)].tolist(),
        "unseen": bool(prediction.why),
    }


def is_declined(row: Values) -> bool:
    """To see no insulator is right where there is none."""
    return bool(row["true_label"] if row.get("unseen") else row.get(DECLINED))


def _called_clear(row: Values) -> bool:
    return not (row.get(DECLINED) or row["unseen"] or row["right_faults"] or row["wrong_faults"])


def _share(count: int, total: int) -> float:
    return count / total if total else math.nan


def metric(name: str, rows: Sequence[Values]) -> float:
    """Return one of `METRICS`, or a name from `by_class`. The faults of a declined photo count as missed."""
    name, _, label = name.partition(OF_CLASS)
    if name == "false_clear":
        faulty = [row for row in rows if row["true_faults"]]
        return _share(sum(map(_called_clear, faulty)), len(faulty))

    def count(key: str, among: Sequence[Values]) -> int:
        return sum(row[key].count(label) if label else len(row[key]) for row in among)

    assessed = [row for row in rows if not row.get(DECLINED)]
    right = count("right_faults", assessed)
    if name == "fault_recall":
        return _share(right, count("true_faults", rows))
    wrong = count("wrong_faults", assessed)
    return _share(right, right + wrong) if name == "fault_precision" else _share(wrong, len(rows))


def by_class(name: str, rows: Sequence[Values]) -> list[str]:
    """Return a metric's name for each fault that these photos have."""
    return [f"{name}{OF_CLASS}{label}" for label in sorted({label for row in rows for label in row["true_faults"]})]


def details(rows: Sequence[Values]) -> dict[str, float]:
    """Return the recall and the precision of each fault."""
    return {part: metric(part, rows) for name in ("fault_recall", "fault_precision") for part in by_class(name, rows)}
