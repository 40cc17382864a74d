"""How a model did on a sample, and the curves that sum that up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]
DECLINED = "declined"
"""The key of a row whose picture the model does not know, and the name of the metric that gives their share."""


@dataclass(frozen=True)
class Scored:
    """How a model did on one crop, pair or photo."""

    loss: float
    """Lower is better. It breaks ties between models, and finds the worst photos."""
    values: Values


@dataclass(frozen=True)
class Curve:
    """A line to plot, such as an ROC curve."""

    title: str
    x_label: str
    y_label: str
    x: Sequence[float]
    y: Sequence[float]
