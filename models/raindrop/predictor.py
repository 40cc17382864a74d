"""A saved restorer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ..hardware import to_bytes
from ..packs import Pack
from ..saving import Predictor
from ..training import spread
from .attentive import Generator
from .inference import FIXED_WET_SHARE, Cleaned, answer
from .unet import UNet

LEAST_WET_SHARE = 0.001
CURVE_PAIRS = 6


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

    def rgb_psnr(self, pack: Pack) -> float:
        """Return the mean PSNR over the three colours of a few of a pack's pairs, for the validation curve."""
        pairs = (pack[index] for index in spread(len(pack), CURVE_PAIRS))
        differences = (self.predict([pair["rainy"]])[0].picture.astype(np.float32) - pair["clean"] for pair in pairs)
        errors = np.array([np.square(difference).mean() for difference in differences])
        return float(np.mean(10 * np.log10(255**2 / errors.clip(min=1e-6))))

    def calibrate(self, train: Pack, val: Pack) -> None:
        """Store the training photos' size, and then the limit between the wet and the dry validation photos."""
        self.spec = replace(self.spec, side=int(np.median([max(pair["rainy"].shape[:2]) for pair in train])))
        dry, wet = ([self.predict([pair[key]])[0].share for pair in val] for key in ("clean", "rainy"))
        self.spec = replace(self.spec, wet_share=choose_wet_share(dry, wet))
