"""The settings that every stage shares whose model says which photos it knows."""

from dataclasses import dataclass

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
SMOKE = {"familiarity_blocks": 2}


@dataclass(frozen=True, kw_only=True)
class Familiar:
    familiarity_backbone: str = DINOV2
    """A vision transformer of timm's, whose frozen features describe a photo."""
    familiarity_blocks: int = 12
    """How many of its blocks are kept."""
    familiarity_deviations: float = 3.0
    """The limit lies so many standard deviations above the validation photos' mean distance."""
