"""What describes a detector, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

LOWEST_SCORE = 0.01
MOST_BOXES = 100


@dataclass(frozen=True, kw_only=True)
class InsulatorSpec:
    recipe: str
    classes: Sequence[str]
    side: int = 0
    backbone: str
    width: int
    threshold: float = 0.5
    squeeze_excitation: bool = False
    blocks: int = 0
    proposals: int = 0
    anchor_sizes: Sequence[Sequence[float]] = ()
    anchor_ratios: Sequence[float] = ()


@dataclass(frozen=True)
class Found:
    """Boxes in a scaled picture, best first."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
