"""Training batches of photos with boxes, zoomed, shifted, flipped and recoloured onto one canvas size."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_area, clip_boxes_to_image

from ..augment import recolour, uniform
from ..hardware import device, to_batch
from ..packs import Arrays, Pack
from ..run import Run
from ..training import draw

MULTIPLE = 32
GREY = 0.45
LOG_ZOOM = (-0.35, 0.25)
WIDE_LOG_ZOOM = (-0.65, 0.55)
LEAST_VISIBLE = 0.3
MOSTLY_VISIBLE = 0.7


@dataclass(frozen=True)
class Truth:
    boxes: Tensor
    labels: Tensor
    ignored: "Truth | None" = None
    """Crowds and difficult boxes, which are taught neither as things nor as background."""


def visible_truth(truth: Truth, origin: Tensor, size: tuple[int, ...]) -> Truth:
    """Return the boxes as a tile at `origin` shows them. One that the tile cuts is ignored, since its centre moved."""
    assert truth.ignored is not None
    boxes = torch.cat([truth.boxes, truth.ignored.boxes]) - origin
    labels = torch.cat([truth.labels, truth.ignored.labels])
    inside = clip_boxes_to_image(boxes, size)
    whole = (box_area(inside) >= MOSTLY_VISIBLE * box_area(boxes)) & (torch.arange(len(boxes)) < len(truth.boxes))
    cut = (box_area(inside) > 0) & ~whole
    ignored = Truth(inside[cut].to(device()), labels[cut].to(device()))
    return Truth(inside[whole].to(device()), labels[whole].to(device()), ignored)


class Scenes:
    """A small set that is seen very often is `reshaped`: zoomed more widely and transposed, but recoloured less."""

    def __init__(self, pack: Pack, *, reshaped: bool = False) -> None:
        self._pack = pack
        self._reshaped = reshaped
        shapes = np.array([sample["picture"].shape[:2] for sample in pack])
        self.side = int(shapes.max())
        # Somewhat smaller than the usual photo: its edges are seldom where the boxes are.
        self._height, self._width = (np.ceil(np.median(shapes, 0) * 0.85 / MULTIPLE) * MULTIPLE).astype(int).tolist()

    def batch(self, run: Run, step: int, count: int) -> tuple[Tensor, list[Truth]]:
        placed = [self._place(self._pack[sample]) for sample in draw(run, step, len(self._pack), count)]
        pictures = recolour(torch.cat([picture for picture, _ in placed]), 0.1 if self._reshaped else 0.3)
        return pictures.contiguous(memory_format=torch.channels_last), [truth for _, truth in placed]

    def _place(self, sample: Arrays) -> tuple[Tensor, Truth]:
        picture = to_batch(sample["picture"][None])
        boxes = torch.tensor(sample["boxes"])
        count = len(boxes)
        if "ignored_boxes" in sample:
            boxes = torch.cat([boxes, torch.tensor(sample["ignored_boxes"])])
        if self._reshaped and torch.rand(()) < 0.35:
            picture = picture.transpose(2, 3)
            boxes = boxes[:, [1, 0, 3, 2]]
        zooms = WIDE_LOG_ZOOM if self._reshaped else LOG_ZOOM
        size = torch.tensor([picture.shape[3], picture.shape[2]])
        zoomed = (size * (uniform(1, *zooms) + uniform(2, -0.1, 0.1)).exp()).round().clamp(min=1)
        slack = torch.tensor([self._width, self._height]) - zoomed
        left, top = (slack * torch.rand(2)).round().int().tolist()
        right = int(slack[0]) - left
        bottom = int(slack[1]) - top
        picture = F.interpolate(picture, zoomed.int().tolist()[::-1], mode="bilinear")
        picture = F.pad(picture, (left, right, top, bottom), value=GREY)
        boxes = boxes * (zoomed / size).repeat(2) + torch.tensor([left, top] * 2)
        if torch.rand(()) < 0.5:
            picture = picture.flip(3)
            boxes[:, [0, 2]] = self._width - boxes[:, [2, 0]]
        if torch.rand(()) < 0.25:
            picture = picture.flip(2)
            boxes[:, [1, 3]] = self._height - boxes[:, [3, 1]]
        inside = clip_boxes_to_image(boxes, (self._height, self._width))
        visible = (inside[:, 2:] - inside[:, :2] >= 1).all(1)
        kept = ((box_area(inside) >= LEAST_VISIBLE * box_area(boxes)) & visible)[:count]
        ignored = None
        if visible[count:].any():
            ignored_labels = torch.tensor(sample["ignored_labels"])[visible[count:]]
            ignored = Truth(inside[count:][visible[count:]].to(device()), ignored_labels.to(device()))
        labels = torch.tensor(sample["labels"])[kept]
        return picture, Truth(inside[:count][kept].to(device()), labels.to(device()), ignored)
