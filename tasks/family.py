"""The interface that a family fills, with the types that it needs for that. Plug-ins import them from here."""

from typing import Protocol

from tasks.domain.findings import Detection, NotAssessed, Observation, Scene
from tasks.domain.protocols import Illustrating, Inspecting, Scoring, Trainable
from tasks.domain.readings import Limit
from tasks.domain.recipes import Knob, NoSettings, Recipe, Stage
from tasks.domain.scores import Curve, Scored, Values
from tasks.intake.delivery import DeliveryReader

__all__ = [
    "Curve", "Detection", "Family", "Knob", "Limit", "NoSettings", "NotAssessed", "Observation", "Recipe", "Scene",
    "Scored", "Stage", "Values",
]  # fmt: skip


class Family(DeliveryReader, Trainable, Inspecting, Scoring, Illustrating, Protocol):
    """A kind of job, such as finding insulator faults: its data, its recipes, its metrics and its pictures."""

    name: str

    def __hash__(self) -> int:
        return hash(self.name)
