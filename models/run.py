"""What a training stage is told about the run that it is part of."""

import hashlib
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
    record: Callable[[str, int, float], None] = lambda curve, step, value: None
    """Given each point of each curve as it is made. A resumed run gives the earlier ones again."""
    watch: Callable[[float], None] | None = None
    """Given a validation score (higher is better) part-way through a stage. It may raise to stop the stage."""
    share: float = 1.0
    """The share of its steps that the stage takes. A tuning trial takes few, with all settings as in the final run."""
    common: Path | None = None
    """A folder that the trials of a stage have in common with its final run."""
    first_step: int = 0
    """Where this part of the stage starts on the curves."""
    keeps_checkpoint: bool = False
    """Whether a last checkpoint is left when the steps are done."""

    def part(self, name: str, before: int, total: int) -> "Run":
        """Return the run of one part of a stage, with checkpoints of its own and its place on the progress bar."""
        return replace(
            self,
            checkpoints=self.checkpoints / name if self.checkpoints else None,
            progress=lambda done, _: self.progress(before + done, total),
            first_step=before,
        )

    def untuned(self, settings: object) -> "Run":
        """Return the run of a part that only these settings shape. It trains once, in full, for all runs that ask."""
        whole = replace(self, share=1.0, watch=None)
        if not self.common:
            return whole
        name = hashlib.sha256(repr(settings).encode()).hexdigest()
        return replace(whole, checkpoints=self.common / name, keeps_checkpoint=True)

    @contextmanager
    def feature_folder(self) -> Iterator[Path]:
        """Yield `features`, or without it a folder that lasts as long as the block."""
        with tempfile.TemporaryDirectory() as temporary:
            yield self.features or Path(temporary)
