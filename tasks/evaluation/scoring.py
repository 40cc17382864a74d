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
from tasks.domain.scores import DECLINED, Values
from tasks.family import Family
from tasks.inference.loading import Runnable, load_pipeline
from tasks.inference.pipeline import Pipeline, Shown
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


def shown_sample(family: Family, pipeline: Pipeline, sample: Sample, folder: Path) -> Shown[Sample]:
    """Return what the network is shown of a labelled sample whose photo lies in `folder`."""
    pictures = family.test_pictures(sample, folder)
    return Shown(sample, pictures, pipeline.other_camera(sample.kind, sample.sensor(folder)))


def score_samples(
    model: Model, runnable: Runnable, samples: Sequence[Sample], folder: Path, previews: Workspace | None = None
) -> list[Row]:
    """Run a model on labelled samples whose photos lie in `folder`, and return its rows in order.

    With `previews`, a family that changes photos leaves small copies in that workspace.
    """
    pipeline = load_pipeline(model.family, runnable)
    name = model_digest(runnable.weights)
    rows = []
    photos = each(f"{model.name}: scoring", lambda one: shown_sample(model.family, pipeline, one, folder), samples)
    for shown, result in pipeline.run_in_minibatches(photos):
        sample = shown.subject
        columns = [*sample.slices, ("batch", sample.batch), ("camera", sample.camera)]
        slices = [f"{column}={fold(value)}" for column, value in columns if value]
        preview = preview_path(previews, sample.sha256, name) if previews else None
        parts = model.family.score(sample, shown.pictures, result.predictions, preview)
        # A row is of one picture, as a crop's is, or else of all, as a pair's is.
        declined = result.declined if len(parts) == len(result.declined) else [result.why] * len(parts)
        for part, scored in enumerate(parts):
            values = scored.values | {DECLINED: bool(declined[part])}
            rows.append(Row(sample.sha256, part, sample.group or sample.sha256, slices, scored.loss, values))
    return rows


def encode_rows(rows: Sequence[Row]) -> bytes:
    """Return rows as the JSON that the store keeps."""
    return json.dumps({"format": 1, "rows": list(map(vars, rows))}).encode()


def decode_rows(content: bytes) -> list[Row]:
    """Return the rows that `encode_rows` wrote."""
    return [Row(**row) for row in json.loads(content)["rows"]]


def score_split(
    workspace: Workspace, model: Model, runnable: Runnable, samples: Sequence[Sample], test_photos: Path | None = None
) -> list[Row]:
    """Run the model on the samples. Scores are never cached, since a file that anyone can edit would then gate.

    With `test_photos`, the folder that holds them, it also leaves previews for the reviewer.
    """
    if not test_photos:
        return score_samples(model, runnable, samples, workspace.data(model.name))
    rows = score_samples(model, runnable, samples, test_photos, workspace)
    name = model_digest(runnable.weights)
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
    metrics = {name: family.measure(name, values) for name in family.all_metric_names} | family.details(values)
    return {name: finite(value) for name, value in metrics.items()} | {"loss": finite(fmean(r.loss for r in rows))}


def rank(family: Family, metrics: Metrics) -> tuple[float, float]:
    """Return a key that is higher for a better model. Ties on the primary metric break on the loss."""
    primary = metrics[family.primary]
    loss = metrics["loss"]
    return -math.inf if primary is None else primary, -math.inf if loss is None else -loss
