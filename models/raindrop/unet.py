"""The `modern` restorer: a residual U-Net (Ronneberger and others, https://arxiv.org/abs/1505.04597).

It has no norm and no global pooling, so a tile is cleaned as the whole photo would be.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import Residual, convolution

WIDTHS = (1, 1.5, 2.5, 3.5)
DEPTHS = (1, 1, 2, 2)


class UNet(nn.Module):
    """Works from half size down to a sixteenth, and gives each pixel a gain on its detail and an offset."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [int(width * factor) for factor in WIDTHS]
        self.stem = nn.Conv2d(3, width, 4, 2, 1)
        self.encoders = nn.ModuleList(
            nn.Sequential(*(Residual(channels) for _ in range(depth)))
            for channels, depth in zip(widths, DEPTHS, strict=True)
        )
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(Residual(channels) for channels in widths[:-1])
        self.offset = convolution(width, 12)
        self.gain = nn.Conv2d(width, 4, 1)
        for parameter in (*self.offset.parameters(), *self.gain.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, photo: Tensor) -> Tensor:
        x = self.encoders[0](self.stem(photo * 4 - 2))
        skips = []
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            skips.append(x)
            x = encoder(down(x))
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders), strict=True):
            x = decoder(up(x) + skips.pop())
        detail = photo - F.interpolate(F.avg_pool2d(photo, 8), scale_factor=8, mode="bilinear")
        offset, gain = (F.pixel_shuffle(head(x).float(), 2) for head in (self.offset, self.gain))
        return torch.addcmul(photo + offset / 8, gain / 2, detail)
