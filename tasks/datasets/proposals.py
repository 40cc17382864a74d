"""Knows the labels that an inspection proposed when they come back, whatever tool they went through."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tasks.core.workspace import Workspace
from tasks.domain.samples import Box, Sample
from tasks.intake.labels.boxes import same_boxes
from tasks.ledger.history import History
from tasks.ledger.records import ModelUse
from tasks.settings.models import Model

Proposals = dict[str, dict[str, list[Box]]]
"""Boxes by family and by photo's digest."""


def mark_model_labelled(workspace: Workspace, model: Model, samples: Sequence[Sample]) -> list[Sample]:
    """Those that are marked go to training, unless they were given a split or their group has one."""
    proposed: dict[str, list[list[Box]]] = defaultdict(list)
    for stored in {entry.record.proposals for entry in History.of(workspace).recorded(ModelUse)}:
        for photo, boxes in json.loads(workspace.store.get(stored)).get(model.name, {}).items() if stored else ():
            proposed[photo].append([Box(*box) for box in boxes])
    return [
        replace(sample, model_labelled=True, split=sample.split or "train")
        if not sample.confirmed
        and not sample.ignored
        and any(same_boxes(sample.boxes, boxes) for boxes in proposed.get(sample.sha256, ()))
        else sample
        for sample in samples
    ]
