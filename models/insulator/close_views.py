"""Training batches for the close look, cut from cached features of several views of each insulator."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..frozen import FeatureCache, FrozenTransformer
from ..hardware import device, mixed_precision, to_batch
from ..packs import Arrays, Pack
from .batches import Truth, visible_truth
from .inference import MARGIN, magnify, share_inside, window
from .packing import Closeup, closeups

LEVELS = 127
GREY = 115


@dataclass(frozen=True)
class View:
    """A file of the cache, with the faults that it shows."""

    file: Path
    truth: Truth

    def whole(self) -> tuple[Tensor, Tensor]:
        """Return its features and its picture, each as a batch of one."""
        arrays = Pack(self.file)[0]
        features = torch.from_numpy(arrays["features"] * arrays["scales"])
        return features[None].to(device()), to_batch(arrays["picture"][None])


def _varied(closeup: Closeup, digest: bytes, number: int) -> tuple[tuple[int, int, int, int], np.ndarray, np.ndarray]:
    """Return a view's window, its turns, and its zoom and colours. They follow from the pixels, so they can be cached.

    The first view is the one that prediction takes, and the second is its mirror image.
    """
    if number < 2:
        return window(closeup.part, closeup.picture), np.array([number, 0, 0], bool), np.zeros(6)
    random = np.random.default_rng([number, *digest])
    where = window(closeup.part, closeup.picture, MARGIN + random.uniform(-0.08, 0.1, 4))
    return where, random.random(3) < (0.5, 0.3, 0.3), random.uniform(-1, 1, 6)


def _view(closeup: Closeup, digest: bytes, number: int, patches: int, patch: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a view's picture, and the close-up's boxes in it."""
    (x0, y0, x1, y1), (mirrored, upturned, transposed), changes = _varied(closeup, digest, number)
    picture, factors = magnify(closeup.picture[y0:y1, x0:x1], patches * np.exp(0.3 * changes[0]), patch)
    boxes = (closeup.boxes - [x0, y0, x0, y0]) * factors
    if mirrored:
        picture = picture[:, ::-1]
        boxes[:, [0, 2]] = picture.shape[1] - boxes[:, [2, 0]]
    if upturned:
        picture = picture[::-1]
        boxes[:, [1, 3]] = picture.shape[0] - boxes[:, [3, 1]]
    if transposed:
        picture = picture.transpose(1, 0, 2)
        boxes = boxes[:, [1, 0, 3, 2]]
    levels = (np.arange(256)[:, None] / 255) ** np.exp(0.25 * changes[1]) * np.exp(
        0.15 * changes[2] + 0.05 * changes[3:]
    )
    return (255 * levels).round().clip(0, 255).astype(np.uint8)[picture, np.arange(3)], boxes


@torch.no_grad()
def _described(transformer: FrozenTransformer, picture: np.ndarray) -> Arrays:
    """The features take a byte each, with a scale for each channel."""
    with mixed_precision():
        features = transformer(to_batch(picture[None]))[1][0].float()
    scales = features.abs().amax((0, 1)).clamp(min=1e-6) / LEVELS
    rounded = (features / scales).round().to(torch.int8)
    return {"features": rounded.cpu().numpy(), "scales": scales.cpu().numpy(), "picture": picture}


def chosen_closeups(pack: Pack, faults: Sequence[int], most: int) -> list[tuple[bytes, Closeup]]:
    """Return at most so many close-ups, each with its digest. Of a larger set, half are faulty if there are enough."""
    groups: dict[bool, list[tuple[bytes, Closeup]]] = {True: [], False: []}
    for closeup in (closeup for sample in pack for closeup in closeups(sample, faults)):
        faulty = any(share_inside(box, closeup.part) > 0.5 for box in closeup.boxes[: len(closeup.labels)].tolist())
        groups[faulty].append((hashlib.sha256(closeup.picture.tobytes()).digest(), closeup))
    # In order of digest, so that more photos leave most of the choice as it was.
    faulty_ones, sound = (sorted(groups[key], key=lambda item: item[0]) for key in (True, False))
    faulty_ones = faulty_ones[: max(most // 2, most - len(sound))]
    return faulty_ones + sound[: most - len(faulty_ones)]


def make_views(
    chosen: Sequence[tuple[bytes, Closeup]], each: int, transformer: FrozenTransformer, patches: int, folder: Path
) -> Iterator[View]:
    """Yield so many views of `each` close-up. Only those that `folder` lacks are computed."""
    cache = FeatureCache(folder, transformer, __file__)
    for (digest, closeup), number in product(chosen, range(each)):
        picture, boxes = _view(closeup, digest, number, patches, transformer.patch)
        key = str(picture.shape).encode() + picture.tobytes()
        file = cache.file(key, partial(_described, transformer, picture))
        labels, ignored = torch.tensor(closeup.labels), torch.tensor(closeup.ignored_labels)
        corners = torch.tensor(boxes, dtype=torch.float32)
        yield View(file, Truth(corners[: len(labels)], labels, Truth(corners[len(labels) :], ignored)))


class Tiles:
    """Squares of the views. Half of them lie round a fault, and the others anywhere."""

    def __init__(self, views: Sequence[View], patch: int, side: int) -> None:
        """`side` counts patches."""
        self._views = views
        self._side = side
        self._patch = patch
        self._faults = [(view, box) for view in views for box in view.truth.boxes]

    def batch(self, count: int) -> tuple[Tensor, Tensor, list[Truth]]:
        """Return features, pictures and their boxes."""
        features, pictures, truths = zip(*(self._tile(number % 2 == 0) for number in range(count)), strict=True)
        return torch.stack(features).to(device()), to_batch(np.stack(pictures)), list(truths)

    def _tile(self, round_fault: bool) -> tuple[Tensor, np.ndarray, Truth]:
        view, box = self._faults[int(torch.randint(len(self._faults), ()))]
        if not round_fault:
            view = self._views[int(torch.randint(len(self._views), ()))]
        arrays = Pack(view.file)[0]
        size = torch.tensor(arrays["features"].shape[1::-1])
        centre = torch.rand(2) * size
        if round_fault:
            centre = (box[:2] + box[2:]) / (2 * self._patch) + (torch.rand(2) - 0.5) * self._side / 2
        column, row = torch.minimum((centre - self._side / 2).round().int(), size - self._side).clamp(min=0).tolist()
        cut = arrays["features"][row : row + self._side, column : column + self._side]
        features = torch.zeros(self._side, self._side, cut.shape[2])
        features[: cut.shape[0], : cut.shape[1]] = torch.from_numpy(cut * arrays["scales"])
        left, top, side = column * self._patch, row * self._patch, self._side * self._patch
        pixels = arrays["picture"][top : top + side, left : left + side]
        picture = np.full((side, side, 3), GREY, np.uint8)
        picture[: pixels.shape[0], : pixels.shape[1]] = pixels
        return features, picture, visible_truth(view.truth, torch.tensor([left, top] * 2), pixels.shape[:2])
