"""A saved detector."""

from typing import Any

from torch import Tensor

from ..saving import Predictor
from .centres import CentreDetector
from .close_look import CloseLook
from .inference import CLOSE_LOOK, Detections, answer
from .rcnn import RCNN
from .spec import InsulatorSpec


class InsulatorPredictor(Predictor[Detections]):
    Spec = InsulatorSpec
    answer = staticmethod(answer)
    spec: InsulatorSpec

    def __init__(self, spec: InsulatorSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.network = RCNN(spec, pretrained) if spec.recipe == "paper" else CentreDetector(spec, pretrained)
        self.close = CloseLook(spec.close) if spec.close else None

    def further_networks(self) -> dict[str, Any]:
        return super().further_networks() | ({CLOSE_LOOK: self.close} if self.close else {})

    def probe(self, batch: Tensor) -> Tensor:
        return self.network(batch)

    def outputs(self, batch: Tensor) -> tuple[Tensor, ...]:
        found = self.network.detect(batch[0])
        return found.boxes, found.scores, found.labels
