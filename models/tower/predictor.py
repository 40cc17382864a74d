"""A saved tower classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from ..saving import Predictor
from .inference import CLASSES, Verdict, answer
from .networks import ModernNetwork, PaperNetwork


@dataclass(frozen=True, kw_only=True)
class TowerSpec:
    recipe: str
    side: int
    threshold: float = 0.5
    classes: Sequence[str] = CLASSES
    backbone: str = ""
    stages: int = 0
    squeeze_excitation: bool = False


class TowerPredictor(Predictor[Verdict]):
    Spec = TowerSpec
    answer = staticmethod(answer)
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
