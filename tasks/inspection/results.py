"""What an inspection says of a photo. Nothing is clear unless a model looked at it."""

from typing import Literal

from pydantic import BaseModel

from tasks.domain.findings import Detection

Outcome = Literal["finding", "clear", "not assessed"]
OUTCOMES: tuple[Outcome, ...] = ("finding", "clear", "not assessed")


class Assessment(BaseModel):
    outcome: Outcome
    why: str = ""
    version: int | None = None
    model_sha256: str | None = None
    seen: list[Detection] = []
    certainty: float = 1.0
    """How far the closest score lay from the threshold: 0 is on it."""
    finds_faults: bool = False
    """Whether the model can report a fault of the line. A restorer cannot."""
    reads_boxes: bool = False
    """Whether the result depends on the boxes beside the photo."""
    on_cleaned_photo: bool = False


class Inspected(BaseModel):
    path: str
    stamp: str
    """Of the file, its boxes, the champions and the settings: while it holds, the photo is not looked at again."""
    sha256: str | None = None
    width: int = 0
    height: int = 0
    position: tuple[float, float] | None = None
    cleaned: bool = False
    families: dict[str, Assessment]

    @property
    def faults(self) -> list[tuple[str, Detection]]:
        return [(model_name, one) for model_name, found in self.families.items() for one in found.seen if one.fault]

    @property
    def severity(self) -> float:
        """The surest fault's score. Drops are no fault of the line."""
        return max((one.score for _, one in self.faults), default=0.0)

    @property
    def outcome(self) -> Outcome:
        """For the line in the photo, which only the models that find faults assess."""
        outcomes = {found.outcome for found in self.families.values() if found.finds_faults}
        return next(outcome for outcome in OUTCOMES if outcome in outcomes | {"not assessed"})
