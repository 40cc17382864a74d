"""What a training stage is told about the run that it is part of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Inputs = Mapping[str, Path]
"""A stage's inputs by name: `train` and `val` packs, and the folders of earlier stages."""


class TrainingError(Exception):
    """Training cannot go on with these settings or data."""


class NotANumber(TrainingError):
    """A loss is NaN or infinite."""


class WeightsUnavailable(Exception):
    """Pretrained weights could not be had."""


@dataclass(frozen=True, kw_only=True)
class Run:
    seed: int = 0
    checkpoints: Path | None = None
    """A folder that belongs to exactly these inputs and settings; training resumes from what lies in it."""
    progress: Callable[[int, int], None] = lambda done, total: None
    watch: Callable[[float], None] | None = None
    """Given a validation score (higher is better) part-way through a stage. It may raise to stop the stage."""
