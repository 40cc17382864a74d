"""What a training stage is told about the run that it is part of."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
    features: Path | None = None
    """A folder in which the features of frozen networks are kept from one run to the next."""
    progress: Callable[[int, int], None] = lambda done, total: None
    watch: Callable[[float], None] | None = None
    """Given a validation score (higher is better) part-way through a stage. It may raise to stop the stage."""

    def part(self, name: str, before: int, total: int) -> "Run":
        """Return the run of one part of a stage, with checkpoints of its own and its place on the progress bar."""
        checkpoints = self.checkpoints / name if self.checkpoints else None
        return replace(self, checkpoints=checkpoints, progress=lambda done, _: self.progress(before + done, total))

    @contextmanager
    def feature_folder(self) -> Iterator[Path]:
        """Yield `features`, or without it a folder that lasts as long as the block."""
        with tempfile.TemporaryDirectory() as temporary:
            yield self.features or Path(temporary)
