"""The one way from a decoded photo to predictions: check its kind, crop it, scale or tile it, run, and merge.

Scoring, `predict`, `inspect`, the export and MLflow's model all call it. A copy travels with the last two, beside the
decoder, so it needs only NumPy when it runs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from tasks.domain.photos import Photo
    from tasks.domain.protocols import Predicting
    from tasks.domain.samples import Box

Subject = TypeVar("Subject")
MINIBATCH_PHOTOS = 256
MINIBATCH_BYTES = 2**20
"""Small pictures are gathered up to this size before they meet the network."""


@dataclass(frozen=True)
class Settings:
    """Where commands treat a photo differently. Only `inspect` sets these."""

    kinds: tuple[str, ...] | None = None
    """The kinds of photo that the model was trained on. Any other is declined."""
    training_side: int | None = None
    """The training photos' usual longer side. A larger photo is scaled or tiled down to it."""


@dataclass(frozen=True)
class Pipeline:
    """A loaded model with the steps round it."""

    network: Callable[[Sequence[np.ndarray]], list[Any]]
    """The family's `answer`, bound to PyTorch or ONNX Runtime. It resizes, runs and applies the threshold."""
    family: "Predicting | None" = None
    """It crops and tiles. A copy outside Linewarden has none, and shows the network the whole photo."""
    settings: Settings = Settings()

    def declines(self, photo: "Photo") -> str:
        """Return why the model should not see this photo, or an empty text if it may."""
        kinds = self.settings.kinds
        if kinds is None or photo.kind in kinds:
            return ""
        return f"wrong kind: {photo.kind}, and the model learnt {' and '.join(kinds)}"

    def pictures(self, photo: "Photo", boxes: "Sequence[Box]" = ()) -> list[np.ndarray]:
        """Return what the network is shown of a photo: the whole, or a crop for each box."""
        return self.family.pictures(photo, boxes) if self.family else [photo.pixels]

    def run(self, pictures: Sequence[np.ndarray]) -> list[Any]:
        """Return a prediction for each picture."""
        side = self.settings.training_side
        if not side or not self.family:
            return self.network(pictures)
        return [self.family.predict_at_scale(lambda part: self.network([part])[0], p, side) for p in pictures]

    def predict(self, photo: "Photo", boxes: "Sequence[Box]" = ()) -> list[Any]:
        """Return a prediction for each of a photo's pictures. Ask `declines` first."""
        return self.run(self.pictures(photo, boxes))

    def run_in_minibatches(
        self, photos: Iterable[tuple[Subject, list[np.ndarray]]]
    ) -> Iterator[tuple[Subject, list[np.ndarray], list[Any]]]:
        """Yield each subject with its pictures and their predictions, in order. A subject may have no pictures."""
        for minibatch in batched(
            photos, lambda photo: sum(p.nbytes for p in photo[1]), MINIBATCH_PHOTOS, MINIBATCH_BYTES
        ):
            predictions = iter(self.run([picture for _, pictures in minibatch for picture in pictures]))
            for subject, pictures in minibatch:
                yield subject, pictures, [next(predictions) for _ in pictures]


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
