"""A saved restorer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ..hardware import to_bytes
from ..packs import Pack
from ..saving import Predictor
from .attentive import Generator
from .inference import FIXED_WET_SHARE, Cleaned, answer
from .unet import UNet

LEAST_WET_SHARE = 0.001


@dataclass(frozen=True, kw_only=True)
class RaindropSpec:
    recipe: str
    width: int
    side: int = 0
    """The training photos' usual longer side. Without it, every photo is cleaned at its own size."""
    wet_share: float = FIXED_WET_SHARE
    """A photo has drops when the restorer changes this much of it."""


def choose_wet_share(dry: Sequence[float], wet: Sequence[float]) -> float:
    """Return a limit well above the shares of dry photos, and as high as it can be while it catches the wet ones."""
    return max(2 * float(np.quantile(dry, 0.99)), float(np.quantile(wet, 0.1)) / 2, LEAST_WET_SHARE)


class RaindropPredictor(Predictor[Cleaned]):
    Spec = RaindropSpec
    answer = staticmethod(answer)
    spec: RaindropSpec

    def __init__(self, spec: RaindropSpec) -> None:
        super().__init__()
        self.spec = spec
        self.network = Generator(spec.width) if spec.recipe == "paper" else UNet(spec.width)

    def probe(self, batch: Tensor) -> Tensor:
        return self.network(batch)

    def outputs(self, batch: Tensor) -> tuple[Tensor, ...]:
        return (to_bytes(self.network(batch)),)

    def closeness(self, pack: Pack) -> float:
        """Minus the mean log squared error over a pack's pairs, which rises with PSNR."""
        differences = (self.predict([pair["rainy"]])[0].picture.astype(np.float32) - pair["clean"] for pair in pack)
        return -float(np.mean([np.log1p(np.square(difference).mean()) for difference in differences]))

    def calibrate(self, train: Pack, val: Pack) -> None:
        """Store the training photos' size, and then the limit between the wet and the dry validation photos."""
        self.spec = replace(self.spec, side=int(np.median([max(pair["rainy"].shape[:2]) for pair in train])))
        dry, wet = ([self.predict([pair[key]])[0].share for pair in val] for key in ("clean", "rainy"))
        self.spec = replace(self.spec, wet_share=choose_wet_share(dry, wet))
