"""Settings of the insulator stages. The defaults are the `cpu` preset."""

from dataclasses import dataclass, field

from ..familiarity_config import DINOV2, Familiar


@dataclass(frozen=True, kw_only=True)
class Prepare:
    side: int = 448
    """Photos are scaled until their longer side has this many pixels."""
    closeup_pixels: int = 250_000
    """An insulator is cut from the full-size photo, and kept with at most so many pixels."""
    faults: list[str] | None = None
    """The classes that are faults, as `inspect.faults` names them."""


@dataclass(frozen=True, kw_only=True)
class Detection(Familiar):
    steps: int
    backbone: str
    pretrained: bool = True
    batch: int = 4
    width: int = 64
    """Channels of the feature pyramid."""
    most_passes: int = 60
    """A small data set stops after so many passes, however many steps are left."""
    target_recall: float | None = None
    """Put each fault's threshold at this recall on validation, instead of at the best F2."""

    def __post_init__(self) -> None:
        if self.target_recall is not None and not 0 < self.target_recall <= 1:
            raise ValueError("target_recall must be above 0 and at most 1")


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
        super().__post_init__()
        if not 2 <= self.blocks <= 4:
            raise ValueError("blocks must be 2, 3 or 4")


@dataclass(frozen=True, kw_only=True)
class Modern(Detection):
    steps: int = 4800
    backbone: str = "resnet18.tv_in1k"
    rate: float = 2e-3
    probe_rate: float = 2e-3
    """The learning rate of the first steps, which show whether a close look is needed. Tuning leaves them alone."""
    most_passes: int = 150
    close_look: bool = True
    """Whether to learn faults from close-ups, where they lie on insulators and the first look finds them badly."""
    close_backbone: str = DINOV2
    close_blocks: list[int] = field(default_factory=lambda: [5, 7, 9])
    """The blocks of that transformer whose features the close look reads."""
    close_patches: int = 900
    """An insulator is magnified to about so many of the transformer's patches."""
    close_views: int = 2100
    """How many views of insulators are learnt from. Each takes 1.5 MB of the feature cache."""
    close_steps: int = 2200
    close_batch: int = 10
    close_tile: int = 16
    """The side of a training example, in patches."""
    close_mirrored: bool = True
    """Whether prediction also looks at the mirror image, which doubles its time."""
