"""How a family describes its training: stages, the recipes that they make up, and what tuning may change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PRESETS = ("smoke", "demo", "cpu", "full")
TRIALS = {"demo": 2, "cpu": 3, "full": 8}
"""The built-in recipes' tuning trials, by preset."""


@dataclass(frozen=True)
class NoSettings:
    """The config of a stage that has no settings."""


@dataclass(frozen=True)
class Stage:
    """A stage of `dvc.yaml`, which alone says what its inputs are."""

    config: type
    """A dataclass whose defaults are the `cpu` preset."""
    function: str = ""
    """`module:name` of a function (config, inputs, out, run), imported only when it runs."""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Knob:
    """A hyperparameter that tuning searches: among `choices`, or over `span`."""

    stage: str
    key: str
    span: tuple[float, float] = (1.0, 1.0)
    choices: tuple[float, ...] = ()
    log: bool = True
    """Whether the span is searched on a log scale."""
    integer: bool = False

    @property
    def name(self) -> str:
        return f"{self.stage}.{self.key}"

    def nearest(self, value: float) -> float:
        """Return the value in its space that is nearest to this one."""
        if self.choices:
            return min(self.choices, key=lambda choice: abs(choice - value))
        inside = min(max(value, self.span[0]), self.span[1])
        return round(inside) if self.integer else float(inside)


@dataclass(frozen=True)
class Recipe:
    """One way to train a family's model: a final stage with all the stages that it needs."""

    final: str
    """The stage whose folder is the model."""
    knobs: tuple[Knob, ...] = ()
    trials: Mapping[str, int] = field(default_factory=dict)
    """How many tuning trials each preset runs when none are asked for."""
    notice: str = ""
    """What the model card must say."""
