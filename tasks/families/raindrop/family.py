"""Raindrop removal: pairs of a rainy photo and a clean one of the same scene."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from models import familiarity_config
from models.packs import Arrays
from models.raindrop import config
from tasks.core.store import write_whole
from tasks.domain import drawing
from tasks.domain.findings import Observation, Scene
from tasks.domain.photos import Photo, encode
from tasks.domain.readings import Limit, Reading
from tasks.domain.recipes import TRIALS, Knob, NoSettings, Recipe, Stage
from tasks.domain.samples import Box, Sample
from tasks.domain.scores import Curve, Scored, Values
from tasks.families.raindrop.pairs import MOST_SIZE_GAP, overlap, read_pairs
from tasks.families.raindrop.quality import psnr, ssim
from tasks.family import Family
from tasks.intake.delivery import Delivery

SMOKE = {"steps": 4, "batch": 2, "crop": 64, "width": 16} | familiarity_config.SMOKE
STAGES = {
    "prepare": Stage(NoSettings),
    "paper": Stage(
        config.Paper,
        "models.raindrop.paper:paper",
        {
            "smoke": SMOKE | {"perceptual": "resnet18.tv_in1k"},
            "demo": {"steps": 150, "crop": 64, "width": 16, "perceptual": "resnet18.tv_in1k"},
            "full": {"steps": 40_000, "batch": 16, "critiqued": 16, "crop": 256, "width": 64},
        },
    ),
    "modern": Stage(
        config.Modern,
        "models.raindrop.modern:modern",
        {
            "smoke": SMOKE,
            "demo": {"steps": 500, "crop": 64, "width": 16, "rate": 4e-3, "varied": False},
            "full": {"steps": 100_000, "batch": 16, "crop": 256, "width": 64, "rate": 1e-3},
        },
    ),
}
RECIPES = {
    "paper": Recipe("paper", knobs=(Knob("paper", "gamma", span=(0.005, 0.5)),), trials=TRIALS),
    "modern": Recipe("modern", knobs=(Knob("modern", "rate", span=(7e-4, 5e-3)),), trials=TRIALS),
}
LIMITS = (
    Limit("sizes agree", "size_gap", "its partner's size differs by {value:g} pixels", high=MOST_SIZE_GAP),
    Limit("same scene", "likeness", "its partner shows another scene (likeness {value:.2f} of 1)", low=0.3),
    Limit("two pictures", "difference", "its partner is the same picture, with no drops between them", low=10),
    Limit("small shift", "shift", "its partner is shifted by {value:.1%} of its size; {high:.0%} is mended", high=0.03),
    Limit("share of drops", "drop_share", "{value:.0%} of it differs from its partner: too much for drops", high=0.7),
    Limit(
        "sides in order",
        "swapped",
        "its rainy and clean sides seem swapped: in {value:.0%} of the pairs the drops are on the clean photo",
        high=0.5,
        overall=True,
    ),
)


def _both(sample: Sample, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    assert sample.partner
    return sample.photo(folder).pixels, sample.photo(folder, sample.partner.sha256).pixels


class Raindrop(Family):
    name = "raindrop"
    predictor = "models.raindrop.predictor:RaindropPredictor"
    answer = "models.raindrop.inference:answer"
    stages = STAGES
    recipes = RECIPES
    limits = LIMITS
    least = {"train": 4, "val": 1, "test": 1}
    metric_names = ("psnr", "ssim", "gain", "dry_psnr", "input_psnr", "wet_recall", "false_wet")
    primary = "psnr"
    lower_is_better = ("false_wet",)
    needless_change = "false_wet"
    changes_photos = True
    legend = "The rainy photo is left of the slider, and the cleaned one right of it."
    in_decibels = ("psnr", "gain", "dry_psnr", "input_psnr")

    def read(self, delivery: Delivery) -> list[Reading]:
        return read_pairs(delivery)

    def classes(self, samples: Sequence[Sample]) -> list[str]:
        return ["pairs"]

    def labels(self, sample: Sample) -> list[str]:
        return ["pairs"]

    def pack(self, sample: Sample, folder: Path, classes: Sequence[str], config: Any) -> Iterator[Arrays]:
        assert sample.partner
        rainy, clean = overlap(*_both(sample, folder), *sample.partner.shift)
        yield {"rainy": rainy, "clean": clean}

    def test_pictures(self, sample: Sample, folder: Path) -> list[np.ndarray]:
        """As delivered, with no shift corrected. The clean one is shown too, to see that it comes to no harm."""
        return list(_both(sample, folder))

    def score(
        self, sample: Sample, pictures: Sequence[np.ndarray], predictions: Sequence[Any], preview: Path | None
    ) -> list[Scored]:
        cleaned, clean = overlap(predictions[0].picture, pictures[1], 0, 0)
        after = psnr(cleaned, clean)
        before = psnr(overlap(pictures[0], clean, 0, 0)[0], clean)
        if preview:
            write_whole(preview, drawing.jpeg(drawing.preview(Image.fromarray(cleaned))))
        values = {"psnr": after, "ssim": ssim(cleaned, clean), "gain": after - before, "input_psnr": before}
        values["dry_psnr"] = psnr(predictions[1].picture, pictures[1])
        return [Scored(-after, values | {"wet_recall": predictions[0].wet, "false_wet": predictions[1].wet})]

    def metric(self, name: str, rows: Sequence[Values]) -> float:
        return sum(row[name] for row in rows) / len(rows) if rows else math.nan

    def changes(self, prediction: Any) -> bool:
        return prediction.wet

    def curves(self, rows: Sequence[Values]) -> list[Curve]:
        shares = np.linspace(0, 1, len(rows)).tolist()
        titles = {"psnr": "PSNR", "gain": "Gain over the input"}
        return [
            Curve(title, "Share of pairs", "dB", shares, sorted(r[name] for r in rows))
            for name, title in titles.items()
        ]

    def picture(self, sample: Sample, folder: Path, row: Values, preview: Path) -> Image.Image:
        with Image.open(preview) as cleaned:
            return cleaned.convert("RGB")

    def caption(self, row: Values) -> str:
        return f"{row['psnr']:.2f} dB, from {row['input_psnr']:.2f}"

    def record(self, photo: Photo, boxes: Sequence[Box], predictions: Sequence[Any], name: str, out: Path) -> Values:
        """The cleaned photo has the name and type of the original."""
        write_whole(out / "cleaned" / name, encode(predictions[0].picture, photo, name))
        return {"output": f"cleaned/{name}", "share": predictions[0].share, "wet": predictions[0].wet}

    def observe(self, scene: Scene, regions: Sequence[Box], predictions: Sequence[Any]) -> Observation:
        (cleaned,) = predictions
        if not cleaned.wet:
            return Observation()
        return Observation(finding=f"drops on {cleaned.share:.1%} of the photo", changed=cleaned.picture)
