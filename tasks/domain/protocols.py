"""What a family must do, split by who calls it. `tasks.family.Family` puts the parts together.

A *picture* is an H x W x 3 array of bytes that a network is shown: a whole photo, or a crop of one. A *prediction* is
what the family's `answer` function returns for one picture. A *row* is the `values` of a `Scored`.
"""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL.Image import Image

from models.packs import Arrays
from tasks.domain.findings import Detection, NotAssessed, Observation, Scene
from tasks.domain.photos import Photo
from tasks.domain.recipes import Recipe, Stage
from tasks.domain.samples import Box, Sample
from tasks.domain.scores import DECLINED, Curve, Scored, Values


class Trainable(Protocol):
    """What splitting the data and training need."""

    stages: Mapping[str, Stage]
    recipes: Mapping[str, Recipe]
    least: Mapping[str, int]
    """How many of each class a retrain needs, by split."""

    def classes(self, samples: Sequence[Sample]) -> list[str]:
        """Return the classes that every split must have, in the order in which networks number them."""

    def labels(self, sample: Sample) -> list[str]:
        """Return the class of each thing that the sample teaches. A photo of background has none."""

    def pack(self, sample: Sample, folder: Path, classes: Sequence[str], config: Any) -> Iterator[Arrays]:
        """Yield the arrays that training reads, from the sample's photo in `folder` and the `prepare` settings."""


class Predicting(Protocol):
    """What the inference pipeline and `predict` need."""

    predictor: str
    """`module:Class` of its `models.saving.Predictor`."""
    answer: str = ""
    """`module:name` of that class's `answer`, if the module needs no torch. The model then runs on ONNX Runtime."""
    changes_photos: bool = False
    """Whether a prediction is a changed photo, to be shown beside the original."""
    reads_crops: bool = False
    """Whether boxes that come with a photo say where to look, in prediction too."""

    def pictures(self, photo: Photo, boxes: Sequence[Box]) -> list[np.ndarray]:
        """Return the pictures that the network is shown of a photo. By default that is the whole photo."""
        return [photo.pixels]

    def record(self, photo: Photo, boxes: Sequence[Box], predictions: Sequence[Any], name: str, out: Path) -> Values:
        """Return the family's fields of the photo's line in `predictions.jsonl`. Any file goes under `out`."""

    def is_finding(self, record: Values) -> bool:
        """Return whether somebody should look at the photo of this line. By default nobody need."""
        return False


class Inspecting(Predicting, Protocol):
    """What `inspect` needs. The defaults give a finding wherever `is_finding` does."""

    needs: tuple[str, ...] = ()
    """The families that run before it. It gets what they saw, and the photo as they changed it."""
    proposes_boxes: bool = False
    """Whether `inspect --labels` writes its detections as labels to correct."""

    @property
    def finds_faults(self) -> bool:
        """Whether it can report a fault at all. Only such a family makes a photo count as clear."""
        return type(self).is_finding is not Predicting.is_finding

    def fault_classes(self, spec: Mapping[str, Any], named: Sequence[str] | None) -> list[str]:
        """Return the classes that are faults, from a model's `spec` and the setting `inspect.faults`.

        It raises UsageError if the setting does not fit the model.
        """
        return []

    def regions(self, scene: Scene) -> Sequence[Box]:
        """Return the boxes to pass to `pictures`, or raise NotAssessed if there is nothing to look at."""
        if self.reads_crops and scene.box_error:
            raise NotAssessed(f"unreadable box: {scene.box_error}")
        return scene.boxes if self.reads_crops else ()

    def same_thing(self, one: Detection, other: Detection) -> bool:
        """Return whether a detection on a cleaned photo and one on its original are of the same thing."""
        return (one.label, one.box) == (other.label, other.box)

    def observe(self, scene: Scene, regions: Sequence[Box], predictions: Sequence[Any]) -> Observation:
        """Return what the predictions, one for each picture, say of the scene."""
        with tempfile.TemporaryDirectory() as scratch:
            record = self.record(scene.photo, regions, predictions, "photo.jpg", Path(scratch))
        return Observation(finding="reported by the model" if self.is_finding(record) else "")


class Scoring(Predicting, Protocol):
    """What validation, tuning and the gates need."""

    metric_names: tuple[str, ...]
    """The metrics that a policy may name."""
    primary: str
    """The one that tuning, the choice of recipe and the comparison with the champion go by. Higher is better."""
    in_decibels: tuple[str, ...] = ()
    """The metrics that are not shares between 0 and 1, but levels."""
    per_photo: tuple[str, ...] = ()
    """The metrics that are not shares, but mean counts."""
    decision_margins: Mapping[str, float] = {}
    """The metrics of decisions at the stored thresholds, each with how much a candidate may lose to the champion."""
    lower_is_better: tuple[str, ...] = ()
    """The metrics that a policy gives a ceiling."""
    needless_change: str = ""
    """The metric that gives the share of sound photos that it changes. Other models' photos are held to its ceiling."""

    @property
    def all_metric_names(self) -> tuple[str, ...]:
        """Its own, and the one that all families have."""
        return *self.metric_names, DECLINED

    def test_pictures(self, sample: Sample, folder: Path) -> list[np.ndarray]:
        """Return the pictures that the network is shown of a labelled sample whose photo is in `folder`."""
        return self.pictures(sample.photo(folder), sample.boxes)

    def score(
        self, sample: Sample, pictures: Sequence[np.ndarray], predictions: Sequence[Any], preview: Path | None
    ) -> list[Scored]:
        """Compare the predictions for `test_pictures` with the labels, and return a result for each crop or photo.

        A family whose prediction is a picture writes a small copy to `preview`, if that is given.
        """

    def metric(self, name: str, rows: Sequence[Values]) -> float:
        """Return a metric, or NaN where these rows cannot give it. It runs a thousand times in a bootstrap."""

    def changes(self, prediction: Any) -> bool:
        """Return whether later models would be shown a changed photo. It is asked if `needless_change` is set."""
        return False

    def is_declined(self, row: Values) -> bool:
        """Return whether the model gave no verdict on a picture that deserved one."""
        return bool(row.get(DECLINED))

    def measure(self, name: str, rows: Sequence[Values]) -> float:
        """Return any of `all_metric_names`, or a part of one."""
        if name != DECLINED:
            return self.metric(name, rows)
        return sum(map(self.is_declined, rows)) / len(rows) if rows else math.nan

    def gated_parts(self, name: str, rows: Sequence[Values]) -> list[str]:
        """Return the metrics that a bound on `name` holds for: itself, or one of the `details` for each class."""
        return [name]

    def details(self, rows: Sequence[Values]) -> dict[str, float]:
        """Return further metrics whose names depend on the data, such as one for each class."""
        return {}


class Illustrating(Protocol):
    """What the review pages and MLflow's figures need."""

    legend: str = ""
    """A sentence on how to read its pictures."""

    def curves(self, rows: Sequence[Values]) -> list[Curve]:
        """Return the curves to plot for these rows. There may be none."""

    def picture(self, sample: Sample, folder: Path, row: Values, preview: Path) -> Image:
        """Return what the model made of a sample, for a person to look at. `preview` is what `score` wrote."""

    def caption(self, row: Values) -> str:
        """Return a few words on how the model did on that picture."""

    def draw_scores(self, rows: Sequence[Values], out: Path) -> None:
        """Write any figures beyond the curves into the folder `out`."""
        return

    def draw_data(self, pack: Path, out: Path) -> None:
        """Write any figures of the training pack into the folder `out`."""
        return
