"""Insulators and their faults: boxes on infrared or visible photos. The classes come from the data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from models import familiarity_config
from models.insulator import config
from models.insulator.inference import repeats, unseen
from models.packs import Arrays
from tasks.domain import drawing
from tasks.domain.findings import Detection, Observation, Scene
from tasks.domain.photos import Photo
from tasks.domain.readings import Reading
from tasks.domain.recipes import TRIALS, Knob, Recipe, Stage
from tasks.domain.samples import Box, Sample
from tasks.domain.scores import DECLINED, Curve, Scored, Values
from tasks.families.insulator import decisions, packs, scores
from tasks.family import Family
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels
from tasks.intake.labels.sheets import Sheets

IGNORED_COLOUR = "#c8c8c8"
NO_FAULT_CLASS = "the model knows no class that is a fault"
SMOKE = {"steps": 4, "batch": 2, "width": 32} | familiarity_config.SMOKE
CLOSE_SMOKE = {
    "close_blocks": [1, 2],
    "close_patches": 36,
    "close_views": 8,
    "close_steps": 4,
    "close_batch": 2,
    "close_tile": 6,
}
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
            "smoke": SMOKE | CLOSE_SMOKE,
            "demo": {
                "steps": 400,
                "width": 32,
                "close_blocks": [2, 4],
                "close_patches": 150,
                "close_views": 240,
                "close_steps": 200,
                "close_batch": 8,
                "close_tile": 12,
            },
            "full": FULL | {"steps": 30_000, "batch": 16, "width": 128, "close_views": 20_000, "close_steps": 10_000},
        },
    ),
}
RECIPES = {
    "paper": Recipe("paper", knobs=(Knob("paper", "alpha", span=(0.004, 0.05)),), trials=TRIALS),
    "modern": Recipe("modern", knobs=(Knob("modern", "rate", span=(5e-4, 5e-3)),), trials=TRIALS),
}


class Insulator(Family):
    name = "insulator"
    predictor = "models.insulator.predictor:InsulatorPredictor"
    answer = "models.insulator.inference:answer"
    stages = STAGES
    recipes = RECIPES
    limits = ()
    least = {"train": 3, "val": 1, "test": 1}
    metric_names = (*scores.METRICS, *decisions.METRICS)
    primary = "ap50"
    per_photo = ("false_alarms",)
    decision_margins = {"fault_recall": 0.05, "false_alarms": 0.1}
    lower_is_better = ("false_alarms", "false_clear")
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
        yield packs.pack_sample(sample, folder, classes, config)

    def score(
        self, sample: Sample, pictures: Sequence[np.ndarray], predictions: Sequence[Any], preview: Path | None
    ) -> list[Scored]:
        ranking = scores.score_photo(sample.boxes, predictions[0].boxes, sample.ignored)
        return [Scored(ranking.loss, ranking.values | decisions.score_photo(sample, predictions[0]))]

    def metric(self, name: str, rows: Sequence[Values]) -> float:
        return (scores if name in scores.METRICS else decisions).metric(name, rows)

    def is_declined(self, row: Values) -> bool:
        return decisions.is_declined(row)

    def gated_parts(self, name: str, rows: Sequence[Values]) -> list[str]:
        return (decisions.by_class(name, rows) if name == "fault_recall" else []) or [name]

    def details(self, rows: Sequence[Values]) -> dict[str, float]:
        return scores.details(rows) | decisions.details(rows)

    def curves(self, rows: Sequence[Values]) -> list[Curve]:
        return scores.curves(rows)

    def picture(self, sample: Sample, folder: Path, row: Values, preview: Path) -> Image:
        found = [Box(*drawn) for drawn in row["drawn"]]
        ignored = [box._replace(label=f"{box.label} ({reason})") for box, reason in sample.ignored]
        layers = (IGNORED_COLOUR, ignored), (drawing.TRUE, sample.boxes), (drawing.FOUND, found)
        return drawing.preview(sample.photo(folder).image, *layers)

    def caption(self, row: Values) -> str:
        right = sum(hits & 1 for hits, reported in zip(row["hits"], row["reported"], strict=True) if reported)
        found = f"found {right} of {len(row['true_label'])}, with {sum(row['reported']) - right} false"
        return f"not assessed, though it {found}" if row.get(DECLINED) else found

    def record(self, photo: Photo, boxes: Sequence[Box], predictions: Sequence[Any], name: str, out: Path) -> Values:
        return {"boxes": list(map(asdict, predictions[0].boxes)), "faults": predictions[0].faults}

    def is_finding(self, record: Values) -> bool:
        return any(box["reported"] and box["label"] in record["faults"] for box in record["boxes"])

    def fault_classes(self, spec: Mapping[str, Any], named: Sequence[str] | None) -> list[str]:
        return packs.named_faults(spec["classes"], spec.get("faults") if named is None else named)

    def same_thing(self, one: Detection, other: Detection) -> bool:
        return repeats(one, other)

    def observe(self, scene: Scene, regions: Sequence[Box], predictions: Sequence[Any]) -> Observation:
        boxes = predictions[0].boxes
        faults = scene.fault_classes
        return Observation(
            detections=[Detection(b.label, b.score, b.box, b.label in faults) for b in boxes if b.reported],
            scores=[box.score for box in boxes],
            thresholds=[scene.spec.get("thresholds", {}).get(box.label, scene.spec["threshold"]) for box in boxes],
            not_assessed=unseen(boxes, scene.spec["classes"], faults) if faults else NO_FAULT_CLASS,
        )
