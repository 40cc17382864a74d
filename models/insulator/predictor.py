"""A saved detector."""

from torch import Tensor

from ..saving import Predictor
from .centres import CentreDetector
from .inference import Detections, answer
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

    def probe(self, batch: Tensor) -> Tensor:
        return self.network(batch)

    def outputs(self, batch: Tensor) -> tuple[Tensor, ...]:
        found = self.network.detect(batch[0])
        return found.boxes, found.scores, found.labels
