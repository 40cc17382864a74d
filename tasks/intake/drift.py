"""How a batch differs from what the champion learnt from."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from tasks.family import Family
from tasks.intake.data_set import samples_of
from tasks.intake.manifest import in_split
from tasks.intake.samples import Sample
from tasks.promotion.history import History
from tasks.workspace import Workspace

MEASURES: dict[str, Callable[[Sample], float]] = {
    "Size (longer side)": lambda sample: max(sample.width, sample.height),
    "Exposure": lambda sample: sample.brightness,
    "Contrast": lambda sample: sample.contrast,
    "Sharpness": lambda sample: sample.sharpness,
}
USUAL = (0.05, 0.95)
CLASS_SHIFT = 0.2


def drift(family: Family, batch: Sequence[Sample], learnt: Sequence[Sample]) -> list[str]:
    """A sentence for each difference."""
    if not batch or not learnt:
        return []
    found = []
    for name, measure in MEASURES.items():
        median, (low, high) = np.median(list(map(measure, batch))), np.quantile(list(map(measure, learnt)), USUAL)
        if not low <= median <= high:
            found.append(f"{name} is typically {median:.4g}; the champion learnt mostly from {low:.4g} to {high:.4g}.")
    cameras = sorted({sample.camera for sample in batch} - {sample.camera for sample in learnt} - {""})
    found += [f"The champion saw no photo from the camera {camera}." for camera in cameras]
    now, then = (Counter(label for sample in side for label in family.labels(sample)) for side in (batch, learnt))
    for label in sorted(now | then):
        share, before = now[label] / max(now.total(), 1), then[label] / max(then.total(), 1)
        if abs(share - before) >= CLASS_SHIFT or not before:
            found.append(f"{share:.0%} of its labels are {label}, against {before:.0%} in the champion's training.")
    return found


def drift_from_champion(workspace: Workspace, family: Family, samples: Sequence[Sample]) -> list[str]:
    history = History.of(workspace)[family.name]
    if not history.champion:
        return []
    learnt = samples_of(workspace, history.data_at(history.version(None).model.data_entry))
    return drift(family, samples, in_split(learnt, "train"))
