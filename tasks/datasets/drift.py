"""How a batch differs from what the champion learnt from."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from tasks.core.workspace import Workspace
from tasks.datasets.versions import samples_of
from tasks.domain.samples import Sample
from tasks.family import Family
from tasks.formats.manifest import in_split
from tasks.ledger.history import History
from tasks.settings.models import Model

MEASURES: dict[str, Callable[[Sample], float]] = {
    "Size (longer side)": lambda sample: max(sample.width, sample.height),
    "Exposure": lambda sample: sample.brightness,
    "Contrast": lambda sample: sample.contrast,
    "Sharpness": lambda sample: sample.sharpness,
}
USUAL = (0.05, 0.95)
CLASS_SHIFT = 0.2


def drift(family: Family, batch: Sequence[Sample], trained_on: Sequence[Sample]) -> list[str]:
    """A sentence for each difference."""
    if not batch or not trained_on:
        return []
    found = []
    for name, measure in MEASURES.items():
        median = np.median(list(map(measure, batch)))
        low, high = np.quantile(list(map(measure, trained_on)), USUAL)
        if not low <= median <= high:
            found.append(f"{name} is typically {median:.4g}; the champion learnt mostly from {low:.4g} to {high:.4g}.")
    cameras = sorted({sample.camera for sample in batch} - {sample.camera for sample in trained_on} - {""})
    found += [f"The champion saw no photo from the camera {camera}." for camera in cameras]
    now, then = (Counter(label for sample in side for label in family.labels(sample)) for side in (batch, trained_on))
    for label in sorted(now | then):
        share = now[label] / max(now.total(), 1)
        before = then[label] / max(then.total(), 1)
        if abs(share - before) >= CLASS_SHIFT or not before:
            found.append(f"{share:.0%} of its labels are {label}, against {before:.0%} in the champion's training.")
    return found


def drift_from_champion(workspace: Workspace, model: Model, samples: Sequence[Sample]) -> list[str]:
    """Return a sentence for each way in which the samples differ from the champion's training set.

    With no champion there are none.
    """
    history = History.of(workspace)[model.name]
    if not history.champion:
        return []
    trained_on = samples_of(workspace, history.data_at(history.version(None).record.data_entry))
    return drift(model.family, samples, in_split(trained_on, "train"))
