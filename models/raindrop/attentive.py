"""The networks of the attentive GAN (Xin and others, after Qian and others: https://arxiv.org/abs/1711.10098).

The perceptual network's default weights, `vgg16.tv_in1k`, are under the BSD 3-Clause licence.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import Residual, convolution

STEPS = 4
ATTENTION_STRIDE = 4


class PeepholeLSTM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = convolution(2 * channels, 4 * channels)
        self.peepholes = nn.Parameter(torch.zeros(3, channels, 1, 1))

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        enter, forget, candidate, leave = self.gates(torch.cat([x, hidden], 1)).chunk(4, 1)
        to_enter, to_forget, to_leave = self.peepholes.to(cell.dtype)
        cell = (forget + to_forget * cell).sigmoid() * cell + (enter + to_enter * cell).sigmoid() * candidate.tanh()
        return (leave + to_leave * cell).sigmoid() * cell.tanh(), cell


class AttentionNetwork(nn.Module):
    """Gives a map at each step, at a quarter of the photo's size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_photo = nn.Conv2d(3, width, 8, ATTENTION_STRIDE, 2)
        self.from_map = nn.Parameter(torch.zeros(width, 1, 1))
        self.residuals = nn.Sequential(Residual(width, dilation=2), Residual(width))
        self.memory = PeepholeLSTM(width)
        self.to_map = convolution(width, 1)

    def forward(self, photo: Tensor) -> list[Tensor]:
        photo_features = self.from_photo(photo)
        hidden = cell = torch.zeros_like(photo_features)
        maps = [torch.full_like(photo_features[:, :1], 0.5)]
        for _ in range(STEPS):
            features = self.residuals(F.relu(photo_features + self.from_map.to(photo_features.dtype) * maps[-1]))
            hidden, cell = self.memory(features, hidden, cell)
            maps.append(self.to_map(hidden).sigmoid())
        return [attention.float() for attention in maps[1:]]


def blocks(*layers: nn.Conv2d) -> nn.Sequential:
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, a=0.5)
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU(inplace=True))))


def doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2)


class ContextualAutoencoder(nn.Module):
    """Sixteen convolution + ReLU blocks. Gives corrections to the photo at a quarter, half and full size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        a, b, c = width, 2 * width, 3 * width
        self.down_half = blocks(nn.Conv2d(4, a, 4, 2, 1), convolution(a, a))
        self.down_quarter = blocks(convolution(a, b, 2), convolution(b, b))
        self.down_eighth = blocks(convolution(b, c, 2), convolution(c, c))
        self.near = blocks(convolution(c, c, dilation=2), convolution(c, c))
        self.far = blocks(convolution(c, c, dilation=4), convolution(c, c))
        self.up_eighth = blocks(convolution(c, b))
        self.up_quarter = blocks(convolution(b, b), convolution(b, b), convolution(b, a))
        self.up_half = blocks(convolution(a, a), convolution(a, a))
        self.outputs = nn.ModuleList([nn.Conv2d(a, 3, 1), nn.Conv2d(a, 3, 1), convolution(a, 12)])
        for parameter in self.outputs.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> list[Tensor]:
        half = self.down_half(x)
        quarter = self.down_quarter(half)
        eighth = self.down_eighth(quarter)
        eighth = eighth + self.near(eighth)
        eighth = eighth + self.far(eighth)
        quarter = self.up_quarter(quarter + doubled(self.up_eighth(eighth)))
        half = self.up_half(half + doubled(quarter))
        at_quarter, at_half, at_full = self.outputs
        return [at_quarter(quarter).float(), at_half(half).float(), F.pixel_shuffle(at_full(half).float(), 2)]


@dataclass(frozen=True)
class Generated:
    maps: list[Tensor]
    scales: list[Tensor]
    """The cleaned photo at a quarter, half and full size."""


class Generator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = AttentionNetwork(width // 2)
        self.autoencoder = ContextualAutoencoder(width)

    def generate(self, photo: Tensor) -> Generated:
        centred = photo * 2 - 1
        maps = self.attention(centred)
        last = F.interpolate(maps[-1], scale_factor=ATTENTION_STRIDE, mode="bilinear")
        corrections = self.autoencoder(torch.cat([centred, last], 1).contiguous(memory_format=torch.channels_last))
        scales = [F.avg_pool2d(photo, step) + part / 2 for step, part in zip((4, 2, 1), corrections, strict=True)]
        return Generated(maps, scales)

    def forward(self, photo: Tensor) -> Tensor:
        return self.generate(photo).scales[-1]


class Discriminator(nn.Module):
    """Seven 3 x 3 convolutions and a dense layer of 1,024. Gives the logit of its verdict, and its inner map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        a, b = width // 2, width
        self.early = blocks(convolution(3, a, 2), convolution(a, b, 2), convolution(b, b))
        self.to_map = convolution(b, 1)
        self.late = blocks(convolution(b, b, 2), convolution(b, b, 2), convolution(b, b, 2))
        self.verdict = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(b, 1024), nn.ReLU(), nn.Linear(1024, 1)
        )

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        features = self.early(photo * 2 - 1)
        inner = self.to_map(features).sigmoid()
        return self.verdict(self.late(features * inner)).float(), inner.float()
