"""A saved restorer."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..hardware import to_bytes
from ..packs import Pack
from ..saving import Predictor
from .attentive import Generator
from .inference import Cleaned, answer
from .unet import UNet


@dataclass(frozen=True, kw_only=True)
class RaindropSpec:
    recipe: str
    width: int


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
