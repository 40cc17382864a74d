"""A model's score rows on labelled samples."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from models.folders import model_digest
from tasks.core.names import fold
from tasks.core.progress import each
from tasks.core.workspace import Workspace
from tasks.domain.samples import Sample
from tasks.domain.scores import Values
from tasks.family import Family
from tasks.inference.loading import load_pipeline
from tasks.ledger.records import Metrics
from tasks.settings.models import Model


@dataclass(frozen=True)
class Row:
    """How a model did on one crop, pair or photo, with the group and the slices that it belongs to."""

    photo: str
    part: int
    """Which of the photo's crops."""
    group: str
    slices: list[str]
    loss: float
    values: Values


def preview_path(workspace: Workspace, photo: str, model: str) -> Path:
    """Return where the small copy of a photo lies as the model with this digest changed it."""
    return workspace.state / "previews" / photo / f"{model}.jpg"


def score_samples(
    model: Model, weights: Path, samples: Sequence[Sample], folder: Path, previews: Workspace | None = None
) -> list[Row]:
    """Run the model in `weights` on labelled samples whose photos lie in `folder`, and return its rows in order.

    With `previews`, a family that changes photos leaves small copies in that workspace.
    """
    pipeline = load_pipeline(model.family, weights)
    name = model_digest(weights)
    rows = []
    shown = each(f"{model.name}: scoring", lambda sample: (sample, model.family.test_pictures(sample, folder)), samples)
    for sample, pictures, predictions in pipeline.run_in_minibatches(shown):
        columns = [*sample.slices, ("batch", sample.batch), ("camera", sample.camera)]
        slices = [f"{column}={fold(value)}" for column, value in columns if value]
        preview = preview_path(previews, sample.sha256, name) if previews else None
        for part, scored in enumerate(model.family.score(sample, pictures, predictions, preview)):
            rows.append(Row(sample.sha256, part, sample.group or sample.sha256, slices, scored.loss, scored.values))
    return rows


def encode_rows(rows: Sequence[Row]) -> bytes:
    """Return rows as the JSON that the store keeps."""
    return json.dumps({"format": 1, "rows": list(map(vars, rows))}).encode()


def decode_rows(content: bytes) -> list[Row]:
    """Return the rows that `encode_rows` wrote."""
    return [Row(**row) for row in json.loads(content)["rows"]]


def score_split(
    workspace: Workspace, model: Model, weights: Path, samples: Sequence[Sample], test_photos: Path | None = None
) -> list[Row]:
    """Run the model on the samples. Scores are never cached, since a file that anyone can edit would then gate.

    With `test_photos`, the folder that holds them, it also leaves previews for the reviewer.
    """
    if not test_photos:
        return score_samples(model, weights, samples, workspace.data(model.name))
    rows = score_samples(model, weights, samples, test_photos, workspace)
    name = model_digest(weights)
    workspace.remote_store.send(
        filter(Path.exists, (preview_path(workspace, sample.sha256, name) for sample in samples))
    )
    # As they will be read back, so that a gate and a later audit compute from the same values.
    return decode_rows(encode_rows(rows))


def finite(value: float) -> float | None:
    """Return the value, or None for NaN and infinity, which JSON cannot hold."""
    return float(value) if math.isfinite(value) else None


def metrics_of(family: Family, rows: Sequence[Row]) -> Metrics:
    """Return all the family's metrics and the mean loss. One that the rows cannot give is None."""
    values = [row.values for row in rows]
    metrics = {name: family.metric(name, values) for name in family.metric_names} | family.details(values)
    return {name: finite(value) for name, value in metrics.items()} | {"loss": finite(fmean(r.loss for r in rows))}


def rank(family: Family, metrics: Metrics) -> tuple[float, float]:
    """Return a key that is higher for a better model. Ties on the primary metric break on the loss."""
    primary = metrics[family.primary]
    loss = metrics["loss"]
    return -math.inf if primary is None else primary, -math.inf if loss is None else -loss
