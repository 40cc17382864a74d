"""Uncertainty from resampling whole groups: photos of one tower are not independent."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from tasks.domain.scores import Values
from tasks.evaluation.scoring import Row

Metric = Callable[[Sequence[Values]], float]
RESAMPLES = 1000
CONFIDENCE = 0.95
"""Of each one-sided bound in a comparison. At 0.9, one in five simulated models worse by the margin gets through."""
SHOWN_CONFIDENCE = 0.9
"""Of each end of the interval that is shown beside a metric."""


def resampled(metric: Metric, *models: Sequence[Row], resamples: int = RESAMPLES) -> np.ndarray:
    """Return the metric of each model (columns) on the same seeded draws of groups (rows).

    A draw on which any model has no finite metric is dropped.
    """
    grouped: list[dict[str, list[Values]]] = [defaultdict(list) for _ in models]
    for by_group, rows in zip(grouped, models, strict=True):
        for row in rows:
            by_group[row.group].append(row.values)
    groups = sorted(grouped[0])
    random = np.random.default_rng(0)
    draws = (random.integers(len(groups), size=len(groups)).tolist() for _ in range(resamples if groups else 0))
    values = [[metric([v for index in draw for v in model[groups[index]]]) for model in grouped] for draw in draws]
    table = np.array(values).reshape(-1, len(models))
    return table[np.isfinite(table).all(1)]


def bounds(values: np.ndarray, confidence: float = SHOWN_CONFIDENCE) -> tuple[float, float] | None:
    """Return the interval that leaves out `1 - confidence` at each end, or None if there are no values."""
    if not len(values):
        return None
    low, high = np.quantile(values, [1 - confidence, confidence])
    return float(low), float(high)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Return the interval of a share of so many independent cases. It has a width even where all were right."""
    weight = NormalDist().inv_cdf(SHOWN_CONFIDENCE) ** 2 / count
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    centre = share + weight / 2
    return max((centre - reach) / (1 + weight), 0), min((centre + reach) / (1 + weight), 1)


@dataclass(frozen=True)
class Difference:
    """By how much a candidate beats another model on one metric, and what can be said of that with confidence."""

    verdict: Literal["better", "no worse", "inconclusive", "worse"]
    value: float
    interval: tuple[float, float] | None


def compare(
    metric: Metric, candidate: Sequence[Row], rival: Sequence[Row], margin: float, resamples: int = RESAMPLES
) -> Difference:
    """Test the candidate's metric less the rival's, paired on the same photos and one-sided.

    With fewer than two groups the result is inconclusive.
    """
    if len({row.group for row in candidate}) < 2:
        return Difference("inconclusive", np.nan, None)
    value = metric([row.values for row in candidate]) - metric([row.values for row in rival])
    table = resampled(metric, candidate, rival, resamples=resamples)
    interval = bounds(table[:, 0] - table[:, 1], CONFIDENCE)
    if interval and interval[0] >= -margin:
        return Difference("better" if interval[0] > 0 else "no worse", value, interval)
    return Difference("worse" if interval and interval[1] < 0 and value < -margin else "inconclusive", value, interval)
