"""Renders drops on a lens by the paper's image model, I = (1 - M)·B + Z."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..augment import uniform

DROPS_PER_PIXEL = 1 / 2200


def blur(picture: Tensor, factor: int) -> Tensor:
    small = F.interpolate(picture[None], [max(side // factor, 1) for side in picture.shape[1:]], mode="area")
    return F.interpolate(small, picture.shape[1:], mode="bicubic")[0]


def render_drops(clean: Tensor) -> Tensor:
    """One 3 x H x W picture in [0, 1], with drops drawn from torch's random generator.

    A drop is a small lens, out of focus: it shows a wide part of the scene upside down, so the sky lights its foot.
    """
    height, width = clean.shape[1:]
    size, softness, density = (float(uniform(1, *span)) for span in ((5, 18), (0.25, 0.9), (0.3, 1.3)))
    count = max(round(height * width * DROPS_PER_PIXEL * density * 12 / size), 1)
    rainy = clean.clone()
    behind = blur(clean, 6)
    surroundings = blur(clean, 24).flip(1, 2)
    for across, down, scale, stretch, opacity, shine in torch.rand(count, 6).tolist():
        half_width = size * (0.5 + scale)
        half_height = half_width * (0.85 + 0.5 * stretch)
        x, y = across * width, down * height
        reach = 1 + softness / 2
        columns = slice(max(int(x - half_width * reach), 0), min(int(x + half_width * reach) + 1, width))
        rows = slice(max(int(y - half_height * reach), 0), min(int(y + half_height * reach) + 1, height))
        u = (torch.arange(columns.start, columns.stop, device=clean.device) - x)[None] / half_width
        v = (torch.arange(rows.start, rows.stop, device=clean.device) - y)[:, None] / half_height
        edge = ((reach - (u**2 + v**2).sqrt()) / softness).clamp(0, 1)
        mask = edge**2 * (3 - 2 * edge) * (0.6 + 0.4 * opacity)
        refracted = torch.lerp(behind[:, rows, columns], surroundings[:, rows, columns], 0.5)
        lit = torch.lerp(refracted * 0.85, refracted.new_ones(()), ((v + 0.6) * (0.1 + 0.4 * shine)).clamp(0, 0.8))
        rainy[:, rows, columns] = (1 - mask) * rainy[:, rows, columns] + mask * lit
    return rainy.clamp_(0, 1)
