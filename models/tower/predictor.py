"""Scores for crops of towers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..hardware import to_batch
from ..saving import Predictor
from .crops import square
from .networks import ModernNetwork, PaperNetwork

BATCH = 32


@dataclass(frozen=True, kw_only=True)
class TowerSpec:
    recipe: str
    side: int
    threshold: float = 0.5
    classes: Sequence[str] = ("normal", "anomalous")
    backbone: str = ""
    stages: int = 0
    squeeze_excitation: bool = True


@dataclass(frozen=True)
class Verdict:
    score: float
    anomalous: bool


class TowerPredictor(Predictor[Verdict]):
    Spec = TowerSpec
    spec: TowerSpec

    def __init__(self, spec: TowerSpec, network: nn.Module | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.network = network or (
            PaperNetwork(spec.squeeze_excitation)
            if spec.recipe == "paper"
            else ModernNetwork(spec.backbone, spec.stages)
        )

    def probe(self, batch: Tensor) -> Tensor:
        return (self.network(batch) + self.network(batch.flip(3))) / 2

    @torch.no_grad()
    def predict(self, pictures: Sequence[np.ndarray]) -> list[Verdict]:
        scores: list[float] = []
        for start in range(0, len(pictures), BATCH):
            crops = np.stack([square(picture, self.spec.side) for picture in pictures[start : start + BATCH]])
            # In double precision, so that confident scores keep their order instead of all rounding to one.
            scores += self.probe(to_batch(crops)).double().sigmoid().tolist()
        return [Verdict(score, score >= self.spec.threshold) for score in scores]
