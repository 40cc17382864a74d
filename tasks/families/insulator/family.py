"""Insulators and their faults: boxes on infrared or visible photos. The classes come from the data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from models.insulator import config
from models.insulator.inference import Detections, rescale
from models.insulator.tiling import detect_at_scale
from models.packs import Arrays
from tasks.core.errors import UsageError
from tasks.core.names import fold
from tasks.domain import drawing
from tasks.domain.findings import TOWER_CLASSES, Detection, Observation, Scene
from tasks.domain.photos import Photo
from tasks.domain.readings import Reading
from tasks.domain.recipes import Knob, Recipe, Stage
from tasks.domain.samples import CROWD, Box, Sample
from tasks.domain.scores import Curve, Scored, Values
from tasks.families.insulator import scores
from tasks.family import Family
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels
from tasks.intake.labels.sheets import Sheets

IGNORED_COLOUR = "#c8c8c8"
SOUND_PARTS = ("insulator", "insulators", "insulator string", "绝缘子", *TOWER_CLASSES)
SMOKE = {"steps": 4, "batch": 2, "width": 32}
FULL = {"most_passes": 300}
STAGES = {
    "prepare": Stage(config.Prepare, presets={"smoke": {"side": 128}, "demo": {"side": 192}, "full": {"side": 1024}}),
    "paper": Stage(
        config.Paper,
        "models.insulator.recipes:paper",
        {
            "smoke": SMOKE | {"blocks": 2, "proposals": 16},
            "demo": {"steps": 100, "blocks": 2, "width": 32, "proposals": 32},
            "full": FULL
            | {"steps": 20_000, "batch": 8, "backbone": "densenet169.tv_in1k", "width": 256, "proposals": 512},
        },
    ),
    "modern": Stage(
        config.Modern,
        "models.insulator.recipes:modern",
        {
            "smoke": SMOKE,
            "demo": {"steps": 250, "width": 32},
            "full": FULL | {"steps": 30_000, "batch": 16, "width": 128},
        },
    ),
}
RECIPES = {
    "paper": Recipe(
        "paper", knobs=(Knob("paper", "alpha", span=(0.004, 0.05)),), trials={"demo": 2, "cpu": 2, "full": 8}
    ),
    "modern": Recipe("modern", knobs=(Knob("modern", "rate", span=(5e-4, 5e-3)),)),
}


class Insulator(Family):
    name = "insulator"
    predictor = "models.insulator.predictor:InsulatorPredictor"
    answer = "models.insulator.inference:answer"
    stages = STAGES
    recipes = RECIPES
    limits = ()
    least = {"train": 3, "val": 1, "test": 1}
    metric_names = ("ap50", "ap", "worst_class_ap50", "precision", "recall")
    primary = "ap50"
    needs = ("raindrop",)
    proposes_boxes = True
    legend = "Green boxes are the labels, and grey ones are ignored. Yellow ones are what the model reports."

    def read(self, delivery: Delivery) -> list[Reading]:
        sheets = Sheets(delivery)
        boxes = BoxLabels(delivery)
        return delivery.read_each(lambda reading, photo: boxes.label(sheets.describe(reading), photo).having(label=""))

    def classes(self, samples: Sequence[Sample]) -> list[str]:
        return sorted({box.label for sample in samples for box in sample.boxes})

    def labels(self, sample: Sample) -> list[str]:
        return [box.label for box in sample.boxes]

    def pack(self, sample: Sample, folder: Path, classes: Sequence[str], config: Any) -> Iterator[Arrays]:
        picture, factors = rescale(sample.photo(folder).pixels, config.side)
        boxes = np.array([box.corners for box in sample.boxes], np.float32).reshape(-1, 4) * factors
        labels = np.array([classes.index(box.label) for box in sample.boxes], np.int64)
        arrays = {"picture": picture, "boxes": boxes, "labels": labels}
        # A class that has only ignored boxes is not learnt, so no model can find it in them.
        ignored = [item for item in sample.ignored if item.box.label in classes]
        if ignored:
            arrays["ignored_boxes"] = np.array([item.box.corners for item in ignored], np.float32) * factors
            arrays["ignored_labels"] = np.array([classes.index(item.box.label) for item in ignored], np.int64)
            arrays["ignored_crowds"] = np.array([item.reason == CROWD for item in ignored])
        yield arrays

    def score(
        self, sample: Sample, pictures: Sequence[np.ndarray], predictions: Sequence[Any], preview: Path | None
    ) -> list[Scored]:
        return [scores.score_photo(sample.boxes, predictions[0].boxes, sample.ignored)]

    def metric(self, name: str, rows: Sequence[Values]) -> float:
        return scores.metric(name, rows)

    def details(self, rows: Sequence[Values]) -> dict[str, float]:
        return scores.details(rows)

    def curves(self, rows: Sequence[Values]) -> list[Curve]:
        return scores.curves(rows)

    def picture(self, sample: Sample, folder: Path, row: Values, preview: Path) -> Image:
        found = [Box(*drawn) for drawn in row["drawn"]]
        ignored = [box._replace(label=f"{box.label} ({reason})") for box, reason in sample.ignored]
        layers = (IGNORED_COLOUR, ignored), (drawing.TRUE, sample.boxes), (drawing.FOUND, found)
        return drawing.preview(sample.photo(folder).image, *layers)

    def caption(self, row: Values) -> str:
        right = sum(hits & 1 for hits, reported in zip(row["hits"], row["reported"], strict=True) if reported)
        return f"found {right} of {len(row['true_label'])}, with {sum(row['reported']) - right} false"

    def record(self, photo: Photo, boxes: Sequence[Box], predictions: Sequence[Any], name: str, out: Path) -> Values:
        return asdict(predictions[0])

    def is_finding(self, record: Values) -> bool:
        return any(box["reported"] for box in record["boxes"])

    def predict_at_scale(self, predict: Callable[[np.ndarray], Any], picture: np.ndarray, training_side: int) -> Any:
        return Detections(detect_at_scale(lambda tile: predict(tile).boxes, picture, training_side))

    def fault_classes(self, spec: Mapping[str, Any], named: Sequence[str] | None) -> list[str]:
        classes = spec["classes"]
        faults = [name for name in classes if name not in SOUND_PARTS] if named is None else list(map(fold, named))
        for name in faults:
            if name not in classes:
                raise UsageError(f"params.yaml: inspect.faults: unknown class {name!r}. Known: {', '.join(classes)}.")
        return faults

    def observe(self, scene: Scene, regions: Sequence[Box], predictions: Sequence[Any]) -> Observation:
        boxes = predictions[0].boxes
        return Observation(
            detections=[
                Detection(b.label, b.score, b.box, b.label in scene.fault_classes) for b in boxes if b.reported
            ],
            scores=[box.score for box in boxes],
            not_assessed="" if scene.fault_classes else "the model knows no class that is a fault",
        )
