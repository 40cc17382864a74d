"""Boxes for photos of any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..hardware import to_batch
from ..saving import Predictor
from .centres import CentreDetector
from .frames import rescale
from .rcnn import RCNN
from .spec import InsulatorSpec


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: list[float]
    reported: bool


@dataclass(frozen=True)
class Detections:
    boxes: list[Detection]
    """Best first."""


class InsulatorPredictor(Predictor[Detections]):
    Spec = InsulatorSpec
    spec: InsulatorSpec

    def __init__(self, spec: InsulatorSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.network = RCNN(spec, pretrained) if spec.recipe == "paper" else CentreDetector(spec, pretrained)

    def probe(self, batch: Tensor) -> Tensor:
        return self.network(batch)

    @torch.no_grad()
    def predict(self, pictures: Sequence[np.ndarray]) -> list[Detections]:
        return [self._detect(picture) for picture in pictures]

    def _detect(self, picture: np.ndarray) -> Detections:
        scaled, factors = rescale(picture, self.spec.side)
        found = self.network.detect(to_batch(scaled[None])[0])
        boxes = (found.boxes.cpu().double().numpy() / factors).clip(0, picture.shape[1::-1] * 2).round(2).tolist()
        return Detections(
            [
                Detection(self.spec.classes[label], score, box, score >= self.spec.threshold)
                for box, score, label in zip(boxes, found.scores.tolist(), found.labels.tolist(), strict=True)
                if box[2] > box[0] and box[3] > box[1]
            ]
        )
