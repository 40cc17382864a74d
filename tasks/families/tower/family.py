"""Leaning towers: crops in class folders or on a sheet, or whole photos with a box round each tower."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image, fromarray

from models import familiarity_config
from models.packs import Arrays
from models.tower import config
from models.tower.inference import CLASSES, SIDE, THUMBNAIL_SIDE, square
from models.tower.threshold import separation
from tasks.domain.findings import TOWER_CLASSES, Detection, NotAssessed, Observation, Scene
from tasks.domain.photos import Photo
from tasks.domain.readings import Limit, Reading
from tasks.domain.recipes import TRIALS, Knob, NoSettings, Recipe, Stage
from tasks.domain.samples import SPLIT_NAMES, Box, Sample
from tasks.domain.scores import DECLINED, Curve, Scored, Values
from tasks.families.tower import figures
from tasks.family import Family
from tasks.intake.delivery import Delivery, folders_of
from tasks.intake.labels.boxes import ONLY_IGNORED, BoxLabels
from tasks.intake.labels.sheets import Sheets

NORMAL, ANOMALOUS = CLASSES
SYNONYMS = {
    NORMAL: "normal good ok upright straight vertical healthy 正常",
    ANOMALOUS: "anomalous anomaly abnormal tilted tilt leaning lean inclined bad faulty defective ng 异常 倾斜",
}
NAMES = {name: label for label, names in SYNONYMS.items() for name in names.split()}
NO_ASSET = re.compile(r"\d{3}(media|[a-z_][a-z0-9_]{4})|dcim|dji_\d+(_.*)?|images?|photos?|crops?")
"""Folders that a camera or a habit made, which name no tower."""
PATENT = "This method is described by the Chinese patent publication CN112435221 (Southeast University)."

LIMITS = (
    Limit("box size", "shortest_box", "a box is {value:g} pixels across; a tower needs {low:g}", low=8),
    # Stricter than for other families, whose infrared photos are soft by nature.
    Limit("sharpness", "sharpness", "it is blurred (sharpness {value:.3f}; it needs {low:g})", low=0.09),
)
SMOKE = {"steps": 4, "batch": 8}
FINAL_SMOKE = SMOKE | familiarity_config.SMOKE
STAGES = {
    "prepare": Stage(NoSettings),
    "digits": Stage(config.Digits, "tasks.families.tower.digits:digits"),
    "gan": Stage(
        config.Gan,
        "models.tower.paper:gan",
        {"smoke": SMOKE, "demo": {"steps": 100, "batch": 32, "rate": 1e-3}, "full": {"steps": 20_000}},
    ),
    "encoder": Stage(
        config.Encoder,
        "models.tower.paper:encoder",
        {"smoke": SMOKE, "demo": {"steps": 200}, "full": {"steps": 20_000}},
    ),
    "transfer": Stage(
        config.Transfer,
        "models.tower.paper:transfer",
        {
            "smoke": SMOKE | {"gan_steps": 2, "encoder_steps": 2},
            "demo": {"gan_steps": 20, "encoder_steps": 40, "steps": 40},
            "full": {"gan_steps": 10_000, "encoder_steps": 10_000, "steps": 5000},
        },
    ),
    "finetune": Stage(
        config.Finetune,
        "models.tower.paper:finetune",
        {"smoke": FINAL_SMOKE, "demo": {"steps": 800, "leaned_share": 0.1}, "full": {"steps": 30_000}},
    ),
    "modern": Stage(
        config.Modern,
        "models.tower.modern:modern",
        {"smoke": FINAL_SMOKE, "demo": {"steps": 100, "batch": 16}, "full": {"steps": 10_000, "batch": 64}},
    ),
}
RECIPES = {
    "paper": Recipe(
        "finetune",
        knobs=(Knob("gan", "alpha", choices=(5.0, 10.0, 20.0)), Knob("encoder", "lambda", span=(0.001, 1.0))),
        trials=TRIALS | {"full": 12},
        notice=PATENT,
    ),
    "modern": Recipe("modern", knobs=(Knob("modern", "rate", span=(2e-4, 3e-3)),), trials=TRIALS),
}


def _label(delivery: Delivery, name: str) -> str | None:
    return NAMES.get(delivery.class_name(name))


def _unknown(reading: Reading, name: str) -> Reading:
    """No nearest name is offered: spelling says nothing of meaning, and `unnormal` is nearest to `normal`."""
    advice = f"The labels are {NORMAL} and {ANOMALOUS}. Add other names under intake.labels."
    return reading.failing("known labels", f"unknown label {name!r}. {advice}")


def _is_telling(folder: str) -> bool:
    return folder not in SPLIT_NAMES and not NO_ASSET.fullmatch(folder)


def _by_folder(delivery: Delivery, reading: Reading) -> Reading:
    """The label and the tower that a photo's folders give, where the sheet gives none."""
    sample = reading.sample
    folders = [delivery.root.name, *folders_of(reading.sample.source)]
    # The delivery's own name is a class only where none of its folders is.
    places = [i for i, folder in enumerate(folders) if _label(delivery, folder)]
    places = [i for i in places if i] or ([] if sample.label or sample.boxes else places)
    stated = {_label(delivery, name) for name in (*(folders[i] for i in places), sample.label) if name}
    if len(stated) > 1 and not sample.boxes:
        return reading.failing("consistent labels", "its folders and its row in the sheet give it two labels")
    below = folders[places[-1] + 1 :] if places else []
    asset = sample.asset or next(filter(_is_telling, below), "")
    if sample.boxes or stated:
        return reading.having(label="" if sample.boxes else stated.pop(), asset=asset)
    named = list(filter(_is_telling, folders[1:]))
    if named:
        return _unknown(reading, named[0])
    return reading.failing("labelled", "it has no label: no class folder, no row in a sheet, and no box")


def _crop(pixels: np.ndarray, box: Box) -> np.ndarray:
    return pixels[math.floor(box.y0) : math.ceil(box.y1), math.floor(box.x0) : math.ceil(box.x1)]


class Tower(Family):
    name = "tower"
    predictor = "models.tower.predictor:TowerPredictor"
    answer = "models.tower.inference:answer"
    stages = STAGES
    recipes = RECIPES
    limits = LIMITS
    least = {"train": 5, "val": 2, "test": 2}
    metric_names = ("auc", "ap", "accuracy", "recall", "false_alarms")
    primary = "auc"
    decision_margins = {"recall": 0.05, "false_alarms": 0.05}
    lower_is_better = ("false_alarms",)
    reads_crops = True
    needs = ("raindrop", "insulator")
    proposes_boxes = True

    def read(self, delivery: Delivery) -> list[Reading]:
        sheets = Sheets(delivery)
        boxes = BoxLabels(delivery)

        def label(reading: Reading, photo: Photo) -> Reading:
            reading = sheets.describe(reading)
            if boxes.has(reading.sample.source):
                reading = boxes.label(reading, photo)
            sample = reading.sample
            if reading.faults:
                return reading
            if sample.ignored and not sample.boxes:
                return reading.failing("labelled", ONLY_IGNORED)
            if sample.ignored:
                reading = reading.having("boxes marked as crowd or difficult were left out", ignored=())
            for name in filter(None, (sample.label, *(box.label for box in sample.boxes))):
                if name not in NAMES and not _label(delivery, name):
                    return _unknown(reading, name)
            named = tuple(box._replace(label=NAMES.get(box.label) or box.label) for box in sample.boxes)
            sides = [side for box in named for side in (box.x1 - box.x0, box.y1 - box.y0)]
            return _by_folder(
                delivery, reading.having(boxes=named).measuring(shortest_box=min(sides, default=math.nan))
            )

        return delivery.read_each(label)

    def classes(self, samples: Sequence[Sample]) -> list[str]:
        return list(CLASSES)

    def labels(self, sample: Sample) -> list[str]:
        return [box.label for box in sample.boxes] or [sample.label]

    def pictures(self, photo: Photo, boxes: Sequence[Box]) -> list[np.ndarray]:
        pixels = photo.pixels
        return [_crop(pixels, box).copy() for box in boxes] or [pixels]

    def pack(self, sample: Sample, folder: Path, classes: Sequence[str], config: Any) -> Iterator[Arrays]:
        for picture, label in zip(self.test_pictures(sample, folder), self.labels(sample), strict=True):
            anomalous = np.array(label == ANOMALOUS)
            yield {"crop": square(picture, SIDE), "thumbnail": square(picture, THUMBNAIL_SIDE), "anomalous": anomalous}

    def score(
        self, sample: Sample, pictures: Sequence[np.ndarray], predictions: Sequence[Any], preview: Path | None
    ) -> list[Scored]:
        rows = []
        for part, (label, verdict) in enumerate(zip(self.labels(sample), predictions, strict=True)):
            truth = label == ANOMALOUS
            loss = -math.log(max(verdict.score if truth else 1 - verdict.score, 1e-12))
            rows.append(
                Scored(loss, {"truth": truth, "score": verdict.score, "alarm": verdict.anomalous, "part": part})
            )
        return rows

    def metric(self, name: str, rows: Sequence[Values]) -> float:
        truth = np.array([row["truth"] for row in rows], bool)
        if name in ("auc", "ap"):
            scores = np.array([row["score"] for row in rows])
            if truth.all() or not truth.any():
                return math.nan
            return separation(scores, truth) if name == "auc" else figures.average_precision(scores, truth)
        assessed = np.array([not row.get(DECLINED) for row in rows], bool)
        alarm = np.array([row["alarm"] for row in rows], bool) & assessed
        counted = {"accuracy": (alarm == truth) & assessed, "recall": alarm[truth], "false_alarms": alarm[~truth]}[name]
        return float(counted.mean()) if counted.size else math.nan

    def curves(self, rows: Sequence[Values]) -> list[Curve]:
        return figures.curves(rows)

    def draw_scores(self, rows: Sequence[Values], out: Path) -> None:
        figures.draw_scores(rows, out)

    def draw_data(self, pack: Path, out: Path) -> None:
        figures.draw_crops(pack, out)

    def picture(self, sample: Sample, folder: Path, row: Values, preview: Path) -> Image:
        return fromarray(square(self.test_pictures(sample, folder)[row["part"]], 256))

    def caption(self, row: Values) -> str:
        outcome = "not assessed" if row.get(DECLINED) else "right" if row["alarm"] == row["truth"] else "wrong"
        return f"{CLASSES[row['truth']]}, scored {row['score']:.3f}: {outcome}"

    def record(self, photo: Photo, boxes: Sequence[Box], predictions: Sequence[Any], name: str, out: Path) -> Values:
        """A photo with boxes scores as its worst tower does."""
        towers = [{"box": box.corners, **vars(verdict)} for box, verdict in zip(boxes, predictions, strict=False)]
        return vars(max(predictions, key=lambda verdict: verdict.score)) | ({"boxes": towers} if towers else {})

    def is_finding(self, record: Values) -> bool:
        return bool(record["anomalous"])

    def regions(self, scene: Scene) -> Sequence[Box]:
        """The tower boxes that came with the photo, or else those that the detector found."""
        if scene.box_error:
            raise NotAssessed(f"unreadable tower box: {scene.box_error}")
        supplied = [box for box in scene.boxes if box.label in (*TOWER_CLASSES, *NAMES)]
        detected = [Box("tower", *found.box) for found in scene.earlier["insulator"] if found.label in TOWER_CLASSES]
        if not supplied and not detected:
            raise NotAssessed("no tower box")
        return supplied or detected

    def observe(self, scene: Scene, regions: Sequence[Box], predictions: Sequence[Any]) -> Observation:
        towers = [
            Detection(CLASSES[verdict.anomalous], verdict.score, box.corners, verdict.anomalous)
            for box, verdict in zip(regions, predictions, strict=True)
        ]
        return Observation(towers, [tower.score for tower in towers])
