"""The one way from a decoded photo to predictions: crop it, check that the model knows such photos, and run it.

Scoring, `predict`, `inspect`, the export and MLflow's model all call it. A copy travels with the last two, beside the
decoder, so it needs only NumPy when it runs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

if TYPE_CHECKING:
    from tasks.domain.photos import Photo
    from tasks.domain.protocols import Predicting
    from tasks.domain.samples import Box

Subject = TypeVar("Subject")
MINIBATCH_PHOTOS = 256
MINIBATCH_BYTES = 2**20
"""Small pictures are gathered up to this size before they meet the network."""
UNFAMILIAR = "unlike its training photos"


@dataclass(frozen=True)
class Shown(Generic[Subject]):
    """A photo on its way to the network. It may have no pictures."""

    subject: Subject
    pictures: list[np.ndarray]
    other_camera: str = ""
    """What `Pipeline.other_camera` said of it."""


@dataclass(frozen=True)
class Result:
    """What a model made of a photo's pictures."""

    predictions: list[Any]
    declined: list[str]
    """For each picture, why the model does not know it, or an empty text if it does."""

    def known(self, items: Sequence[Subject]) -> list[Subject]:
        """Of something that each picture has, such as its box, return those of the pictures that the model knows."""
        return [item for item, declined in zip(items, self.declined, strict=False) if not declined]

    @property
    def why(self) -> str:
        """Why the photo is not assessed, or an empty text. A prediction may give a reason of its own as `why`."""
        declined = next(filter(None, self.declined), "")
        own = next(filter(None, (getattr(prediction, "why", "") for prediction in self.predictions)), "")
        return f"{declined}: {own}" if declined == UNFAMILIAR and own else declined or own


def verdict(why: str) -> dict[str, Any]:
    """Return the fields by which a line of output says whether its photo was assessed."""
    return {"assessed": False, "why": why} if why else {"assessed": True}


def fields(prediction: Any) -> dict[str, Any]:
    """Return a prediction's fields, with the changed photo if it has one."""
    values = {name: value for name, value in asdict(prediction).items() if name != "why"}
    return values | ({"picture": prediction.picture} if hasattr(prediction, "picture") else {})


@dataclass(frozen=True)
class Pipeline:
    """A loaded model with the steps round it."""

    network: Callable[[Sequence[np.ndarray]], list[Any]]
    """The family's `answer`, bound to PyTorch or ONNX Runtime. It resizes, runs and applies the thresholds."""
    distances: Callable[[Sequence[np.ndarray]], list[float]]
    """`models.glance.distances`, bound likewise."""
    familiarity: Mapping[str, Any] | None
    """From the model's card."""
    kinds: Sequence[str] | None = None
    """The kinds of photo that the model learnt. They decide only for a model that has no `familiarity`."""
    family: "Predicting | None" = None
    """It crops. A copy outside Linewarden has none, and shows the network the whole photo."""

    def other_camera(self, kind: str, sensor: str) -> str:
        """Return the reason if a photo of this kind and sensor is not from such a camera as the model learnt."""
        if self.familiarity:
            learnt = self.familiarity["sensor"]
            differs = sensor and learnt and sensor != learnt
            return f"{UNFAMILIAR}: its tags say {sensor}, and the model learnt {learnt}" if differs else ""
        if self.kinds is None or kind in self.kinds:
            return ""
        return f"wrong kind: {kind}, and the model learnt {' and '.join(self.kinds)}"

    def show(self, subject: Subject, photo: "Photo", boxes: "Sequence[Box]" = ()) -> Shown[Subject]:
        """Return what the network is shown of a photo: the whole, or a crop for each box."""
        pictures = self.family.pictures(photo, boxes) if self.family else [photo.pixels]
        return Shown(subject, pictures, self.other_camera(photo.kind, photo.sensor))

    def unfamiliar(self, pictures: Sequence[np.ndarray]) -> list[str]:
        """Return, for each picture, the reason if it is unlike the training photos."""
        if not self.familiarity:
            return [""] * len(pictures)
        return ["" if distance <= self.familiarity["limit"] else UNFAMILIAR for distance in self.distances(pictures)]

    def predict(self, photo: "Photo", boxes: "Sequence[Box]" = ()) -> Result:
        """Return the result for one photo."""
        ((_, result),) = self.run_in_minibatches([self.show(None, photo, boxes)])
        return result

    def run_in_minibatches(self, photos: Iterable[Shown[Subject]]) -> Iterator[tuple[Shown[Subject], Result]]:
        """Yield each photo with its result, in order. A declined picture has its prediction all the same."""
        for minibatch in batched(
            photos, lambda shown: sum(p.nbytes for p in shown.pictures), MINIBATCH_PHOTOS, MINIBATCH_BYTES
        ):
            pictures = [picture for shown in minibatch for picture in shown.pictures]
            predictions, reasons = iter(self.network(pictures)), iter(self.unfamiliar(pictures))
            for shown in minibatch:
                count = len(shown.pictures)
                declined = [shown.other_camera or reason for reason in islice(reasons, count)]
                yield shown, Result(list(islice(predictions, count)), declined)


def batched(
    items: Iterable[Subject], size_of: Callable[[Subject], int], most_items: int, most_bytes: int
) -> Iterator[list[Subject]]:
    """Yield the items in order, in lists that end once they reach either limit. No list is empty."""
    minibatch: list[Subject] = []
    size = 0
    for item in items:
        minibatch.append(item)
        size += size_of(item)
        if len(minibatch) == most_items or size >= most_bytes:
            yield minibatch
            minibatch = []
            size = 0
    if minibatch:
        yield minibatch
