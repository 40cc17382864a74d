"""Settings of the raindrop recipes. The defaults are the `cpu` preset."""

from dataclasses import dataclass
from typing import Literal

from ..familiarity_config import Familiar


@dataclass(frozen=True, kw_only=True)
class Restoration(Familiar):
    steps: int
    rate: float
    batch: int = 8
    crop: int = 128
    """Side of the squares that are cut from pairs."""
    width: int = 32
    """Channels of the finest level."""
    dry_share: float = 0.125
    """The share of each batch that is a clean picture, to be left as it is."""
    rendered_share: float = 0.0
    """The share of each batch that is a clean picture with rendered drops."""
    varied: bool = False
    """Squares are also turned, zoomed more widely and blended, so that a long run does not learn its pairs by heart."""

    def __post_init__(self) -> None:
        if self.crop % 32 or self.width % 8:
            raise ValueError("crop must be a multiple of 32, and width a multiple of 8")
        if self.dry_share + self.rendered_share > 1:
            raise ValueError("dry_share and rendered_share must add up to at most 1")


@dataclass(frozen=True, kw_only=True)
class Paper(Restoration):
    steps: int = 5000
    rate: float = 1e-3
    optimizer: Literal["adam", "sgd"] = "adam"
    gamma: float = 0.05
    """Weight of the discriminator's map loss."""
    theta: float = 0.8
    """How much less each earlier attention map counts."""
    mask_threshold: float = 30 / 255
    critiqued: int = 2
    """How many pictures of each batch meet the discriminator and the perceptual network."""
    perceptual: str = "vgg16.tv_in1k"
    pretrained: bool = True


@dataclass(frozen=True, kw_only=True)
class Modern(Restoration):
    steps: int = 13_000
    rate: float = 2e-3
    rendered_share: float = 0.125
    varied: bool = True
