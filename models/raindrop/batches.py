"""Training batches of squares cut from aligned pairs."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..augment import recolour
from ..hardware import device
from ..packs import Arrays, Pack
from ..run import Run
from ..training import draw
from .config import Restoration
from .drops import render_drops

ZOOM = (0.8, 1.4)
WIDE_ZOOM = (0.7, 1.8)
BLEND = 0.4
"""Of the beta distribution that the weights of blends are drawn from (mixup)."""
LOOKS = 2
"""Of so many random squares of a pair the wettest is taken: most of a photo has no drop to learn from."""


def cut(pair: Arrays, side: int, varied: bool) -> Tensor:
    """A random square of the rainy and the clean picture, as bytes of 3 x side x 2·side."""
    rainy = pair["rainy"]
    clean = pair["clean"]
    span = min(round(side * float(torch.empty(()).uniform_(*(WIDE_ZOOM if varied else ZOOM)))), *rainy.shape[:2])
    tops, lefts = (torch.randint(length - span + 1, (LOOKS,)).tolist() for length in rainy.shape[:2])
    windows = [np.s_[top : top + span, left : left + span] for top, left in zip(tops, lefts, strict=True)]
    window = max(windows, key=lambda w: np.abs(rainy[w][::4, ::4].astype(int) - clean[w][::4, ::4]).sum())
    both = torch.from_numpy(np.stack([rainy[window], clean[window]])).permute(0, 3, 1, 2)
    # As bytes, which torch scales several times as fast.
    both = F.interpolate(both, side, mode="bicubic")
    both = both.flip(3) if torch.rand(()) < 0.5 else both
    both = both[:, torch.randperm(3)] if torch.rand(()) < 0.3 else both
    both = both.flip(2) if varied and torch.rand(()) < 0.3 else both
    both = both.transpose(2, 3) if varied and torch.rand(()) < 0.3 else both
    # Side by side, so that both get the same colour change.
    return torch.cat(both.unbind(), 2)


def pairs(pack: Pack, config: Restoration, run: Run, step: int) -> tuple[Tensor, Tensor]:
    """Rainy and clean squares: real pairs first, then rendered ones, then dry ones."""
    drawn = draw(run, step, len(pack), config.batch)
    squares = torch.stack([cut(pack[sample], config.crop, config.varied) for sample in drawn])
    rainy, clean = recolour(squares.to(device()) / 255, 0.2).chunk(2, 3)
    dry, rendered = (round(config.batch * share) for share in (config.dry_share, config.rendered_share))
    for index in range(config.batch - dry - rendered, config.batch):
        rainy[index] = render_drops(clean[index]) if index < config.batch - dry else clean[index]
    if config.varied:
        weights = torch.distributions.Beta(BLEND, BLEND).sample((config.batch, 1, 1, 1))
        weights = torch.minimum(weights, 1 - weights).to(rainy.device)
        weights[config.batch - dry :] = 0
        rainy, clean = (torch.lerp(side, side.roll(3, 0), weights) for side in (rainy, clean))
    return rainy.contiguous(memory_format=torch.channels_last), clean.contiguous(memory_format=torch.channels_last)
