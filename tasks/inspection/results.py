"""What an inspection says of a photo. Nothing is clear unless a model looked at it."""

from typing import Literal

from pydantic import BaseModel

Outcome = Literal["finding", "clear", "not assessed"]
OUTCOMES: tuple[Outcome, ...] = ("finding", "clear", "not assessed")
FAMILIES = ("tower", "insulator", "raindrop")


class Seen(BaseModel):
    label: str
    score: float
    box: list[float]
    fault: bool


class Assessment(BaseModel):
    outcome: Outcome
    why: str = ""
    version: int | None = None
    model_sha256: str | None = None
    seen: list[Seen] = []
    certainty: float = 1.0
    """How far the closest score lay from the threshold: 0 is on it."""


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
    def faults(self) -> list[tuple[str, Seen]]:
        return [(family, seen) for family, found in self.families.items() for seen in found.seen if seen.fault]

    @property
    def severity(self) -> float:
        """The surest fault's score. Drops are no fault of the line."""
        return max((seen.score for _, seen in self.faults), default=0.0)

    @property
    def outcome(self) -> Outcome:
        """For the line in the photo, which only the tower and insulator models assess."""
        looked = any(self.families[family].outcome != "not assessed" for family in ("tower", "insulator"))
        return "finding" if self.faults else "clear" if looked else "not assessed"
