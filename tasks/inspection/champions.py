"""One photo through the three champions: clean it if it has drops, find insulators and faults, score towers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from tasks.errors import UsageError
from tasks.families import family_named
from tasks.inspection.results import FAMILIES, Assessment, Seen
from tasks.inspection.scales import Cleaning, detect_at_scale
from tasks.intake.kinds import kind_of
from tasks.intake.photos import Photo
from tasks.intake.samples import Box
from tasks.names import fold
from tasks.promotion.records import Registration
from tasks.scoring import Model
from tasks.settings.params import load_params
from tasks.workspace import Workspace

TOWER_CLASSES = ("tower", "杆塔")
SOUND_PARTS = ("insulator", "insulators", "insulator string", "绝缘子", *TOWER_CLASSES)
NO_TOWER_BOX = "no tower box"
WET_SHARE = 0.012
"""A photo has drops when the restorer would visibly change this much of it."""


@dataclass(frozen=True)
class Champion:
    model: Registration
    live: Model

    def answer(self, picture: np.ndarray) -> Any:
        return self.live.predict([picture])[0]

    def assessed(self, seen: Sequence[Seen], scores: Sequence[float], why: str = "") -> Assessment:
        threshold = self.model.spec.get("threshold", 0)
        return Assessment(
            outcome="finding" if why or any(thing.fault for thing in seen) else "clear",
            why=why,
            version=self.model.version,
            model_sha256=self.model.model_sha256,
            seen=list(seen),
            certainty=min((abs(score - threshold) for score in scores), default=threshold),
        )


def skipped(why: str) -> Assessment:
    return Assessment(outcome="not assessed", why=why)


def fault_classes(workspace: Workspace, detector: Registration | None) -> list[str]:
    classes, named = detector.spec["classes"] if detector else [], load_params(workspace.root).inspect.faults
    faults = [name for name in classes if name not in SOUND_PARTS] if named is None else list(map(fold, named))
    if classes and (strange := [name for name in faults if name not in classes]):
        raise UsageError(f"params.yaml: inspect.faults: unknown class {strange[0]!r}. Known: {', '.join(classes)}.")
    return faults


class Champions:
    def __init__(self, models: Mapping[str, Registration], live: Mapping[str, Model], faults: Sequence[str]) -> None:
        self.by_family = {name: Champion(model, live[name]) for name, model in models.items()}
        self.faults = faults

    def _unfit(self, family: str, kind: str) -> Assessment | None:
        if family not in self.by_family:
            return skipped("no champion")
        learnt = self.by_family[family].model.kinds
        return None if kind in learnt else skipped(f"wrong kind: {kind}, and the model learnt {' and '.join(learnt)}")

    def _clean(self, photo: Photo) -> tuple[Assessment, Photo]:
        champion = self.by_family["raindrop"]
        cleaning = Cleaning(lambda pixels: champion.answer(pixels).picture, photo.pixels, champion.model.photo_side)
        if cleaning.share < WET_SHARE:
            return champion.assessed([], []), photo
        found = champion.assessed([], [], f"drops on {cleaning.share:.1%} of the photo")
        return found, replace(photo, image=Image.fromarray(cleaning.applied()))

    def _detect(self, photo: Photo) -> Assessment:
        champion = self.by_family["insulator"]
        found = detect_at_scale(lambda pixels: champion.answer(pixels).boxes, photo.pixels, champion.model.photo_side)
        seen = [
            Seen(label=d.label, score=d.score, box=d.box, fault=d.label in self.faults) for d in found if d.reported
        ]
        result = champion.assessed(seen, [detection.score for detection in found])
        blind = {"outcome": "not assessed", "why": "the model knows no class that is a fault"}
        return result if self.faults else result.model_copy(update=blind)

    def _score_towers(self, photo: Photo, boxes: Sequence[Box]) -> Assessment:
        if not boxes:
            return skipped(NO_TOWER_BOX)
        champion = self.by_family["tower"]
        verdicts = [champion.answer(crop) for crop in family_named("tower").pictures(photo, boxes)]
        seen = [
            Seen(label="anomalous" if v.anomalous else "normal", score=v.score, box=box.corners, fault=v.anomalous)
            for box, v in zip(boxes, verdicts, strict=True)
        ]
        return champion.assessed(seen, [verdict.score for verdict in verdicts])

    def assess(self, photo: Photo, supplied: Sequence[Box] | str) -> tuple[dict[str, Assessment], Photo]:
        """The assessments, and the photo they were made on. `supplied` is tower boxes, or why they are unusable."""
        kind = kind_of(photo)
        unfit = {family: self._unfit(family, kind) for family in FAMILIES}
        drops, photo = (unfit["raindrop"], photo) if unfit["raindrop"] else self._clean(photo)
        things = unfit["insulator"] or self._detect(photo)
        detected = [Box("tower", *seen.box) for seen in things.seen if seen.label in TOWER_CLASSES]
        if isinstance(supplied, str):
            towers = unfit["tower"] or skipped(f"unreadable tower box: {supplied}")
        else:
            towers = unfit["tower"] or self._score_towers(photo, supplied or detected)
        return {"tower": towers, "insulator": things, "raindrop": drops}, photo
