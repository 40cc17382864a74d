"""What validation found: one value for the JSON, the terminal and the page."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field, computed_field


class ExpectationResult(BaseModel):
    """How a delivery or a data set did on one expectation."""

    name: str
    passed: bool
    failures: int = 0
    """How many files it quarantined."""
    refusal: str = ""
    """Why it refuses the whole, if it does."""


class LabelledBox(BaseModel):
    label: str
    box: list[float]


class IgnoredBoxReport(LabelledBox):
    reason: str


class FileReport(BaseModel):
    """What validation made of one photo. Its measures are None if it did not decode."""

    path: str
    status: Literal["accepted", "repaired", "quarantined"]
    reason: str | None
    sha256: str | None
    width: int | None
    height: int | None
    brightness: float | None
    contrast: float | None
    sharpness: float | None
    label: str | None
    boxes: list[LabelledBox]
    ignored: list[IgnoredBoxReport] = Field(default_factory=list)
    clean: str | None
    tower_id: str | None
    slices: dict[str, str]


class DeliveryReport(BaseModel):
    """What validation made of a delivery. With a `refusal`, none of it may be ingested."""

    family: str
    files: list[FileReport]
    expectations: list[ExpectationResult]
    notes: list[str]
    drift: list[str] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(("accepted", "repaired", "quarantined"), 0) | Counter(file.status for file in self.files)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def refusal(self) -> str | None:
        if all(file.status == "quarantined" for file in self.files):
            return "none of its photos can be used"
        return "; ".join(outcome.refusal for outcome in self.expectations if outcome.refusal) or None

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in self.counts.items())

    @property
    def quarantined(self) -> list[FileReport]:
        return [file for file in self.files if file.status == "quarantined"]

    def in_brief(self) -> DeliveryReport:
        """Without the files that were simply accepted: the manifest has those."""
        return self.model_copy(update={"files": [file for file in self.files if file.status != "accepted"]})
