"""A model's score rows on labelled samples."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from statistics import fmean
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from models.folders import ModelError, model_digest
from tasks.errors import Refused
from tasks.family import Family, Values
from tasks.intake.samples import Sample
from tasks.names import fold
from tasks.progress import each
from tasks.promotion.records import Metrics
from tasks.workspace import Workspace

if TYPE_CHECKING:
    from models.saving import Predictor

Subject = TypeVar("Subject")
BATCH_BYTES = 2**20
"""Small pictures are gathered up to this size before they meet the network."""


class Model(Protocol):
    def predict(self, pictures: Sequence[np.ndarray]) -> list[Any]: ...


@dataclass(frozen=True)
class Row:
    photo: str
    part: int
    """Which of the photo's crops."""
    group: str
    slices: list[str]
    loss: float
    values: Values


def load_predictor(family: Family, folder: Path) -> "Predictor[Any]":
    try:
        return resolve_name(family.predictor).load(folder)
    except ModelError as error:
        raise Refused(str(error)) from error


def answered(
    model: Model, shown: Iterable[tuple[Subject, list[np.ndarray]]]
) -> Iterator[tuple[Subject, list[np.ndarray], list[Any]]]:
    """Each subject with its pictures and the model's answers to them."""
    waiting: list[tuple[Subject, list[np.ndarray]]] = []

    def flush() -> Iterator[tuple[Subject, list[np.ndarray], list[Any]]]:
        answers = iter(model.predict([picture for _, pictures in waiting for picture in pictures]))
        for subject, pictures in waiting:
            yield subject, pictures, [next(answers) for _ in pictures]
        waiting.clear()

    for item in shown:
        waiting.append(item)
        if len(waiting) >= 256 or sum(picture.nbytes for _, pictures in waiting for picture in pictures) >= BATCH_BYTES:
            yield from flush()
    yield from flush()


def preview_path(workspace: Workspace, photo: str, model: str) -> Path:
    return workspace.state / "previews" / photo / f"{model}.jpg"


def score_samples(
    family: Family, model: Path, samples: Sequence[Sample], folder: Path, previews: Workspace | None = None
) -> list[Row]:
    predictor, name, rows = load_predictor(family, model), model_digest(model), []
    shown = each(f"{family.name}: scoring", lambda sample: (sample, family.test_pictures(sample, folder)), samples)
    for sample, pictures, answers in answered(predictor, shown):
        columns = [*sample.slices, ("batch", sample.batch), ("camera", sample.camera)]
        slices = [f"{column}={fold(value)}" for column, value in columns if value]
        preview = preview_path(previews, sample.sha256, name) if previews else None
        for part, scored in enumerate(family.score(sample, pictures, answers, preview)):
            rows.append(Row(sample.sha256, part, sample.group or sample.sha256, slices, scored.loss, scored.values))
    return rows


def encode_rows(rows: Sequence[Row]) -> bytes:
    return json.dumps({"format": 1, "rows": list(map(vars, rows))}).encode()


def decode_rows(content: bytes) -> list[Row]:
    return [Row(**row) for row in json.loads(content)["rows"]]


def score_split(
    workspace: Workspace, family: Family, model: Path, samples: Sequence[Sample], test_photos: Path | None = None
) -> list[Row]:
    """Run the model on the samples. Scores are never cached, since a file that anyone can edit would then gate.

    With `test_photos`, the folder that holds them, it also leaves previews for the reviewer.
    """
    if not test_photos:
        return score_samples(family, model, samples, workspace.data(family.name))
    rows = score_samples(family, model, samples, test_photos, workspace)
    name = model_digest(model)
    workspace.shelf.send(filter(Path.exists, (preview_path(workspace, sample.sha256, name) for sample in samples)))
    # As they will be read back, so that a gate and a later audit compute from the same values.
    return decode_rows(encode_rows(rows))


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def metrics_of(family: Family, rows: Sequence[Row]) -> Metrics:
    values = [row.values for row in rows]
    metrics = {name: family.metric(name, values) for name in family.metric_names} | family.details(values)
    return {name: finite(value) for name, value in metrics.items()} | {"loss": finite(fmean(r.loss for r in rows))}


def rank(family: Family, metrics: Metrics) -> tuple[float, float]:
    """Higher is better. Ties on the primary metric break on the loss."""
    primary, loss = metrics[family.primary], metrics["loss"]
    return -math.inf if primary is None else primary, -math.inf if loss is None else -loss
