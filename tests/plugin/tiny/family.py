import math
from dataclasses import dataclass

import numpy as np

from tasks.family import Curve, Family, Knob, NoSettings, Recipe, Scored, Stage
from tasks.intake.labels.sheets import Sheets


@dataclass(frozen=True, kw_only=True)
class Config:
    steps: int = 60
    rate: float = 0.5
    contrary: bool = False
    """Learn the opposite of the labels."""
    wrong_in_trials_below: float = 0.0
    wrong_in_full_above: float = 1e39
    """With such a rate, it learns the opposite too."""


class Tiny(Family):
    name = "tiny"
    predictor = "tiny.model.network:TinyPredictor"
    stages = {"prepare": Stage(NoSettings), "modern": Stage(Config, "tiny.model.network:train")}
    recipes = {"modern": Recipe("modern", knobs=(Knob("modern", "rate", span=(0.2, 2.0)),))}
    limits = ()
    least = {"train": 4, "val": 1, "test": 1}
    metric_names = ("accuracy",)
    primary = "accuracy"

    def read(self, delivery):
        sheets = Sheets(delivery)
        return delivery.read_each(lambda read, _: sheets.describe(read).having(label=read.sample.source.split("/")[0]))

    def classes(self, samples):
        return ["blue", "red"]

    def labels(self, sample):
        return [sample.label]

    def pack(self, sample, folder, classes, config):
        yield {"picture": sample.photo(folder).pixels, "red": np.array(sample.label == "red")}

    def score(self, sample, pictures, answers, preview):
        red = sample.label == "red"
        return [Scored(abs(red - answers[0].score), {"right": answers[0].red == red, "score": answers[0].score})]

    def metric(self, name, rows):
        return sum(row["right"] for row in rows) / len(rows) if rows else math.nan

    def curves(self, rows):
        return [
            Curve("Scores", "Share", "Score", np.linspace(0, 1, len(rows)).tolist(), sorted(r["score"] for r in rows))
        ]

    def picture(self, sample, folder, row, preview):
        return sample.photo(folder).image

    def caption(self, row):
        return f"scored {row['score']:.2f}"

    def record(self, photo, boxes, answers, name, out):
        return vars(answers[0])
