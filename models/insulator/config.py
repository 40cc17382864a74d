"""Settings of the insulator stages. The defaults are the `cpu` preset."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Prepare:
    side: int = 448
    """Photos are scaled until their longer side has this many pixels."""


@dataclass(frozen=True, kw_only=True)
class Detection:
    steps: int
    backbone: str
    pretrained: bool = True
    batch: int = 4
    width: int = 64
    """Channels of the feature pyramid."""
    most_passes: int = 60
    """A small data set stops after so many passes, however many steps are left."""


@dataclass(frozen=True, kw_only=True)
class Paper(Detection):
    steps: int = 4200
    batch: int = 2
    backbone: str = "densenet121.ra_in1k"
    alpha: float = 0.02
    """The learning rate."""
    squeeze_excitation: bool = True
    blocks: int = 4
    """How many of the four dense blocks are kept."""
    proposals: int = 64
    """Proposals that each photo trains the box head on; twice as many are scored in prediction."""

    def __post_init__(self) -> None:
        if not 2 <= self.blocks <= 4:
            raise ValueError("blocks must be 2, 3 or 4")


@dataclass(frozen=True, kw_only=True)
class Modern(Detection):
    steps: int = 4800
    backbone: str = "resnet18.tv_in1k"
    rate: float = 2e-3
    most_passes: int = 150
