"""The one interface between a job (tower, raindrop, insulator) and the steps that all jobs share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image

    from models.packs import Arrays
    from tasks.intake.delivery import Delivery, Reading
    from tasks.intake.photos import Photo
    from tasks.intake.samples import Box, Sample

PRESETS = ("smoke", "demo", "cpu", "full")
Values = dict[str, Any]


@dataclass(frozen=True)
class NoSettings:
    pass


@dataclass(frozen=True)
class Stage:
    """A stage of `dvc.yaml`, which alone says what its inputs are."""

    config: type
    """A dataclass whose defaults are the `cpu` preset."""
    function: str = ""
    """`module:name` of a function (config, inputs, out, run), imported only when it runs."""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Knob:
    """A setting that tuning turns: among `choices`, or on a log scale over `span`."""

    stage: str
    key: str
    span: tuple[float, float] = (1.0, 1.0)
    choices: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.stage}.{self.key}"


@dataclass(frozen=True)
class Recipe:
    final: str
    """The stage whose folder is the model."""
    knobs: tuple[Knob, ...] = ()
    trials: Mapping[str, int] = field(default_factory=dict)
    """How many tuning trials each preset runs when none are asked for."""
    notice: str = ""
    """What the model card must say."""


@dataclass(frozen=True)
class Limit:
    """An expectation on a measure of each file or, with `overall`, on its mean over the delivery."""

    name: str
    measure: str
    reason: str
    """Formatted with `value`, `low` and `high`."""
    low: float | None = None
    high: float | None = None
    overall: bool = False


@dataclass(frozen=True)
class Scored:
    """How a model did on one crop, pair or photo."""

    loss: float
    """Lower is better. It breaks ties between models, and finds the worst photos."""
    values: Values


@dataclass(frozen=True)
class Curve:
    title: str
    x_label: str
    y_label: str
    x: Sequence[float]
    y: Sequence[float]


class Family(Protocol):
    name: str
    predictor: str
    """`module:Class` of its `models.saving.Predictor`."""
    answer: str = ""
    """`module:name` of that class's `answer`, if the module needs no torch. The model then runs on ONNX Runtime."""
    stages: Mapping[str, Stage]
    recipes: Mapping[str, Recipe]
    limits: tuple[Limit, ...]
    least: Mapping[str, int]
    """How many of each class a retrain needs, by split."""
    metric_names: tuple[str, ...]
    """What a policy may name."""
    primary: str
    """The one that tuning, the choice of recipe and the comparison with the champion go by. Higher is better."""
    in_decibels: tuple[str, ...] = ()
    """The metrics that are not shares between 0 and 1."""
    legend: str = ""
    """How to read its pictures."""
    changes_photos: bool = False
    """Whether an answer is a changed photo, to be shown beside the original."""
    reads_crops: bool = False
    """Whether boxes that come with a photo say where to look, in prediction too."""

    def __hash__(self) -> int:
        return hash(self.name)

    def read(self, delivery: "Delivery") -> "list[Reading]":
        """A reading for each photo of a delivery, good or bad."""

    def classes(self, samples: "Sequence[Sample]") -> list[str]:
        """The classes that every split must have, in the order that models number them."""

    def labels(self, sample: "Sample") -> list[str]:
        """The class of each thing that the sample teaches."""

    def pack(self, sample: "Sample", folder: Path, classes: Sequence[str], config: Any) -> "Iterator[Arrays]":
        """The arrays that training reads."""

    def pictures(self, photo: "Photo", boxes: "Sequence[Box]") -> "list[np.ndarray]":
        """What the predictor is shown of a photo."""
        return [photo.pixels]

    def test_pictures(self, sample: "Sample", folder: Path) -> "list[np.ndarray]":
        """What the predictor is shown of a labelled sample."""
        return self.pictures(sample.photo(folder), sample.boxes)

    def score(
        self, sample: "Sample", pictures: "Sequence[np.ndarray]", answers: Sequence[Any], preview: Path | None
    ) -> list[Scored]:
        """Judge the answers to `test_pictures`. A family whose answer is a picture keeps a small copy at `preview`."""

    def metric(self, name: str, rows: Sequence[Values]) -> float:
        """NaN where these rows cannot give it. It runs a thousand times in a bootstrap."""

    def details(self, rows: Sequence[Values]) -> dict[str, float]:
        """Further metrics, whose names depend on the data."""
        return {}

    def curves(self, rows: Sequence[Values]) -> list[Curve]: ...

    def draw_scores(self, rows: Sequence[Values], out: Path) -> None:
        """Draw any figures beyond the curves into a folder."""
        return

    def draw_data(self, pack: Path, out: Path) -> None:
        """Draw any figures of the training data into a folder."""
        return

    def picture(self, sample: "Sample", folder: Path, row: Values, preview: Path) -> "Image":
        """What the model made of a sample, for a person to look at."""

    def caption(self, row: Values) -> str: ...

    def record(self, photo: "Photo", boxes: "Sequence[Box]", answers: Sequence[Any], name: str, out: Path) -> Values:
        """The family's fields of a line in `predictions.jsonl`; any file goes under `out`."""

    def is_finding(self, record: Values) -> bool:
        """Whether a prediction is one that somebody should look at."""
        return False
