"""What a family is given of a photo in an inspection, and what it says of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tasks.domain.photos import Photo
from tasks.domain.samples import Box

TOWER_CLASSES = ("tower", "杆塔")
"""The classes of a box round a whole tower, whether a person or a detector drew it."""


class NotAssessed(Exception):
    """A model has nothing to look at in a photo. Its text is the reason, and the part before a colon its kind."""


@dataclass(frozen=True)
class Detection:
    """A thing that a model saw in a photo. One that is a `fault` is a finding."""

    label: str
    score: float
    box: list[float]
    fault: bool


@dataclass(frozen=True)
class Scene:
    """One photo of a flight, as it reaches a model."""

    photo: Photo
    """As the families that this one needs have left it."""
    boxes: Sequence[Box]
    """Those in label files beside the photo."""
    box_error: str
    """Why those files cannot be used, or empty."""
    earlier: Mapping[str, Sequence[Detection]]
    """What each family that this one needs has seen. A family that did not assess the photo has seen nothing."""
    fault_classes: Sequence[str]
    spec: Mapping[str, Any] = field(default_factory=dict)
    """The model's own."""


@dataclass(frozen=True)
class Observation:
    """What a model made of a scene. With no fault, no `finding` and no `not_assessed`, the photo is clear."""

    detections: Sequence[Detection] = ()
    scores: Sequence[float] = ()
    """All that were compared with a threshold. The closest says how certain the model was."""
    finding: str = ""
    """A finding that has no box, in words."""
    not_assessed: str = ""
    """Why the result must not count as clear."""
    changed: np.ndarray | None = None
    """The photo as the families that need this one should see it."""
    thresholds: Sequence[float] = ()
    """One for each score, unless all have the `threshold` of the model's spec."""
