"""What describes a detector, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from torch import Tensor

LOWEST_SCORE = 0.01
MOST_BOXES = 100


class CloseSpec(TypedDict):
    """The close look. It is a plain mapping, since the card's JSON goes to `answer` as it is."""

    backbone: str
    blocks: list[int]
    patch: int
    patches: int
    mirrored: bool
    dilations: NotRequired[list[int]]
    """Of the head's residual blocks. Without it there is one plain block."""
    classes: list[str]
    """The faults that it learnt."""
    trusted: list[str]
    """Those of them that it found better than the first look did, on the validation photos."""


@dataclass(frozen=True, kw_only=True)
class InsulatorSpec:
    recipe: str
    classes: Sequence[str]
    side: int = 0
    backbone: str
    width: int
    threshold: float = 0.5
    """For a class that has none in `thresholds`."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    faults: Sequence[str] | None = None
    """The classes that are faults. A model of format 1 does not say, so their names decide."""
    close: CloseSpec | None = None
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
