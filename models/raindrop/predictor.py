"""Cleans photos of any size, tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..hardware import to_batch, to_pictures
from ..packs import Pack
from ..saving import Predictor
from .attentive import Generator
from .unet import UNet

MULTIPLE = 16
TILE = 1024
MARGIN = 160
"""Context round a tile, which is cleaned and thrown away."""


@dataclass(frozen=True, kw_only=True)
class RaindropSpec:
    recipe: str
    width: int


@dataclass(frozen=True)
class Cleaned:
    picture: np.ndarray


class RaindropPredictor(Predictor[Cleaned]):
    Spec = RaindropSpec
    spec: RaindropSpec

    def __init__(self, spec: RaindropSpec) -> None:
        super().__init__()
        self.spec = spec
        self.network = Generator(spec.width) if spec.recipe == "paper" else UNet(spec.width)

    def probe(self, batch: Tensor) -> Tensor:
        height, width = batch.shape[2:]
        padded = F.pad(batch, (0, -width % MULTIPLE, 0, -height % MULTIPLE), mode="replicate")
        return self.network(padded)[:, :, :height, :width]

    @torch.no_grad()
    def predict(self, pictures: Sequence[np.ndarray]) -> list[Cleaned]:
        return [Cleaned(self._clean(picture)) for picture in pictures]

    def _clean(self, picture: np.ndarray) -> np.ndarray:
        cleaned = np.empty_like(picture)
        for y, x in product(*(range(0, length, TILE) for length in picture.shape[:2])):
            above, before = min(y, MARGIN), min(x, MARGIN)
            tile = picture[y - above : y + TILE + MARGIN, x - before : x + TILE + MARGIN]
            result = to_pictures(self.probe(to_batch(tile[None])))[0]
            cleaned[y : y + TILE, x : x + TILE] = result[above : above + TILE, before : before + TILE]
        return cleaned

    def closeness(self, pack: Pack) -> float:
        """Minus the mean log squared error over a pack's pairs, which rises with PSNR."""
        errors = [np.square(self._clean(pair["rainy"]).astype(np.float32) - pair["clean"]).mean() for pair in pack]
        return -float(np.log1p(errors).mean())
