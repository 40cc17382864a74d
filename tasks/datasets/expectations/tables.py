"""The tables that suites check: a row for each photo or pair, and a column for each thing that was measured."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tasks.domain.readings import Reading
from tasks.domain.samples import SPLITS, Sample
from tasks.family import Family
from tasks.settings.suites import FEWEST

PATH = "path"


def _row(sample: Sample) -> dict[str, Any]:
    """It has no position, since results are stored and an erasure could not reach them."""
    short, long = sorted((sample.width, sample.height))
    sides = [side for box in sample.boxes for side in (box.x1 - box.x0, box.y1 - box.y0)]
    return {
        PATH: sample.source,
        "width": sample.width,
        "height": sample.height,
        "shorter_side": short,
        "elongation": long / max(short, 1),
        "brightness": sample.brightness,
        "contrast": sample.contrast,
        "sharpness": sample.sharpness,
        "kind": sample.kind,
        "camera": sample.camera or None,
        "has_position": sample.position is not None,
        "has_time": sample.taken is not None,
        "tower_id": sample.asset or None,
        "split": sample.split or None,
        "label": sample.label or None,
        "classes": ", ".join(sorted({box.label for box in sample.boxes})) or None,
        "boxes": len(sample.boxes),
        "shortest_box": min(sides, default=math.nan),
        "longest_box": max(sides, default=math.nan),
    } | {f"slice:{column}": value for column, value in sample.slices}


def _table(rows: Sequence[dict[str, Any]], further: Sequence[str]) -> pd.DataFrame:
    """It has the usual columns and the `further` ones, even where no row fills them."""
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*_row(Sample(source="")), *further, *table.columns])))


def delivery_table(family: Family, readings: Sequence[Reading]) -> pd.DataFrame:
    """Return a row for each of these readings, with the family's own measures."""
    rows = [_row(reading.sample) | dict(reading.measures) for reading in readings]
    return _table(rows, [limit.measure for limit in family.limits])


def class_counts(family: Family, samples: Sequence[Sample]) -> dict[str, dict[str, int]]:
    """Return how many of each class each split has."""
    counts = Counter((sample.split, label) for sample in samples for label in family.labels(sample))
    classes = family.classes(samples) or ["labelled"]
    return {split: {label: counts[split, label] for label in classes} for split in SPLITS}


def dataset_table(family: Family, samples: Sequence[Sample]) -> pd.DataFrame:
    """Return a row for each of these stored samples."""
    splits = defaultdict(set)
    for sample in samples:
        for key in (sample.group, *sample.files):
            splits[key].add(sample.split)
    fewest = {FEWEST + split: min(counts.values()) for split, counts in class_counts(family, samples).items()}
    rows = [
        _row(sample)
        | {"batch": sample.batch, "group": sample.group, "model_labelled": sample.model_labelled}
        | {
            "splits_of_photo": max(len(splits[sha]) for sha in sample.files),
            "splits_of_group": len(splits[sample.group]),
        }
        | fewest
        for sample in samples
    ]
    return _table(rows, [])
