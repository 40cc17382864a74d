"""The `modern` detector's first look: a pretrained backbone sees the whole photo, and gives a grid of stride 8.

The default backbone's weights, `resnet18.tv_in1k`, are under the BSD 3-Clause licence.
"""

from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..hardware import mixed_precision
from ..layers import Residual, conv_bn_relu
from ..pretrained import feature_maps, layers_until, normalise
from .batches import GREY, MULTIPLE, Truth
from .centre_grid import best_boxes, grid_losses, output_layers
from .spec import Found, InsulatorSpec

STRIDE = 8


class CentreDetector(nn.Module):
    def __init__(self, spec: InsulatorSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.pretrained_part = feature_maps(spec.backbone, (8, 16, 32), pretrained)
        fine, middle, coarse = self.pretrained_part.feature_info.channels()
        width = spec.width
        self._classes = len(spec.classes)
        self.lateral = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
            for inputs, outputs in ((fine, width), (middle, 2 * width), (coarse, 2 * width))
        )
        self.context = nn.Sequential(Residual(2 * width, dilation=2), Residual(2 * width, dilation=3))
        self.merge = conv_bn_relu(2 * width, width)
        self.tower = nn.Sequential(conv_bn_relu(width, width), conv_bn_relu(width, width))
        self.score, self.edges = output_layers(width, self._classes)
        # The stem and the first stage stay as ImageNet left them, which spares a quarter of a step.
        self._frozen = layers_until(self.pretrained_part, STRIDE // 2) if pretrained else []
        for layer in self._frozen:
            layer.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def forward(self, batch: Tensor) -> Tensor:
        """N x 5C x H/8 x W/8: each class's logit, then the logarithms of the distances to its box's edges."""
        features = self.pretrained_part(normalise(batch))
        fine, middle, coarse = (lateral(level) for lateral, level in zip(self.lateral, features, strict=True))
        middle = self.merge(middle + F.interpolate(self.context(coarse), scale_factor=2))
        x = self.tower(fine + F.interpolate(middle, scale_factor=2))
        with torch.autocast(x.device.type, enabled=False):
            return torch.cat([self.score(x.float()), self.edges(x.float())], 1)

    def losses(self, batch: Tensor, truths: Sequence[Truth]) -> dict[str, Tensor]:
        with mixed_precision():
            raw = self(batch)
        return grid_losses(raw, truths, self._classes, STRIDE)

    def detect(self, picture: Tensor) -> Found:
        height, width = picture.shape[1:]
        padded = F.pad(picture[None], (0, -width % MULTIPLE, 0, -height % MULTIPLE), value=GREY)
        return best_boxes(self(padded.contiguous(memory_format=torch.channels_last)), self._classes, STRIDE)
