"""What intake made of a photo, and the limits that it is held to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tasks.domain.samples import Sample


@dataclass(frozen=True)
class Reading:
    """A photo as it was read. Its sample is only partly filled where there is a fault."""

    sample: Sample
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why it cannot be used, by the name of the expectation that it fails."""
    repairs: tuple[str, ...] = ()
    measures: Mapping[str, float] = field(default_factory=dict)
    """The family's own, for its limits."""

    def failing(self, expectation: str, reason: str) -> Reading:
        return replace(self, faults={expectation: reason, **self.faults})

    def measuring(self, **measures: float) -> Reading:
        return replace(self, measures={**self.measures, **measures})

    def having(self, *repairs: str, **fields: Any) -> Reading:
        return replace(self, sample=replace(self.sample, **fields), repairs=self.repairs + repairs)


@dataclass(frozen=True)
class Limit:
    """An expectation on a measure of each file or, with `overall`, on its mean over the delivery."""

    name: str
    measure: str
    reason: str
    """Formatted with `value`, `low` and `high`."""
    low: float | None = None
    high: float | None = None
    overall: bool = False
