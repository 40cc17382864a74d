"""The `modern` detector's close look: a small head finds faults in a frozen transformer's features of one insulator."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..frozen import FrozenTransformer
from ..hardware import from_bytes
from ..layers import Residual, conv_bn_relu
from ..pretrained import normalise
from .centre_grid import best_boxes, output_layers
from .inference import magnify
from .spec import CloseSpec

WIDTH = 64
CHANNEL_DROPOUT = 0.35
PATCH_DROPOUT = 0.15
"""In training, this share of the patches is blanked, so that the head also learns from a fault's surroundings."""
OVERLAP = 0.3
"""Faults do not overlap, so boxes that do are one fault."""
PROBE_PATCHES = 6


class FaultHead(nn.Module):
    """Gives a grid with four cells to a patch. The features say what a thing is, and the pixels where it ends."""

    def __init__(self, channels: int, patch: int, classes: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.stride = patch // 2
        self.features = nn.Sequential(
            nn.Dropout2d(CHANNEL_DROPOUT),
            nn.Conv2d(channels, 2 * WIDTH, 1, bias=False),
            nn.BatchNorm2d(2 * WIDTH),
            nn.ReLU(),
            *(Residual(2 * WIDTH, dilation) for dilation in dilations),
            nn.Conv2d(2 * WIDTH, 4 * WIDTH, 1),
            nn.PixelShuffle(2),
        )
        self.pixels = nn.Sequential(
            nn.Conv2d(3, WIDTH // 2, self.stride, self.stride), nn.ReLU(), conv_bn_relu(WIDTH // 2, WIDTH)
        )
        self.tower = nn.Sequential(conv_bn_relu(WIDTH, WIDTH), conv_bn_relu(WIDTH, WIDTH))
        self.score, self.edges = output_layers(WIDTH, classes, reach=2.5)

    def forward(self, features: Tensor, batch: Tensor) -> Tensor:
        if self.training:
            features = features * (torch.rand_like(features[..., :1]) > PATCH_DROPOUT)
        x = self.tower(self.features(features.permute(0, 3, 1, 2)) + self.pixels(normalise(batch)))
        with torch.autocast(x.device.type, enabled=False):
            return torch.cat([self.score(x.float()), self.edges(x.float())], 1)


class CloseLook(nn.Module):
    def __init__(self, spec: CloseSpec, transformer: FrozenTransformer | None = None) -> None:
        """Without a `transformer`, saved weights are about to be loaded."""
        super().__init__()
        self.transformer = transformer or FrozenTransformer(spec["backbone"], spec["blocks"])
        self._classes = len(spec["classes"])
        self._mirrored = spec["mirrored"]
        channels = self.transformer.channels * len(spec["blocks"])
        self.head = FaultHead(channels, spec["patch"], self._classes, spec.get("dilations", [1]))
        self.probe_side = PROBE_PATCHES * spec["patch"]

    def example(self, picture: np.ndarray) -> np.ndarray:
        """Return a batch such as it is shown, for an export that was traced on a photo with no insulator."""
        return magnify(picture, PROBE_PATCHES**2, self.transformer.patch)[0][None]

    def _grid(self, batch: Tensor) -> Tensor:
        return self.head(self.transformer(batch)[1], batch)

    def probe(self, batch: Tensor) -> Tensor:
        return self._grid(F.interpolate(batch, self.probe_side))

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        batch = from_bytes(pictures)
        if self._mirrored:
            plain, mirrored = self._grid(torch.cat([batch, batch.flip(3)])).split(1)
            # In a mirror, a box's left and right edges change places.
            edges = [self._classes + 4 * number + side for number in range(self._classes) for side in (2, 1, 0, 3)]
            raw = (plain + mirrored.flip(3)[:, [*range(self._classes), *edges]]) / 2
        else:
            raw = self._grid(batch)
        found = best_boxes(raw, self._classes, self.head.stride, OVERLAP)
        return found.boxes, found.scores, found.labels
