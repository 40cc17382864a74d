"""Trains the close look."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..augment import recolour
from ..frozen import FrozenTransformer
from ..hardware import mixed_precision, place
from ..muon import muon_and_adam
from ..packs import Pack
from ..run import Inputs, Run
from ..training import Losses, descend, fit, seed
from .centre_grid import best_boxes, grid_losses
from .close_look import OVERLAP, CloseLook, FaultHead
from .close_views import Tiles, View, chosen_closeups, make_views
from .config import Modern
from .inference import SAME_FAULT, Detection, share_inside
from .spec import CloseSpec
from .validation import CURVE_PHOTOS, Seen, mean_ap50

ON_PARTS = 0.8
"""A close look is for a fault that lies on an insulator at least so often."""
MOST_VIEWS = 8
"""Of one insulator."""
RATE_FACTOR = 1.5
"""The head's learning rate, as a multiple of `rate`."""
RECOLOURING = 0.3
DILATIONS = [1, 2]


def faults_on_parts(pack: Pack) -> list[int]:
    """Return the numbers of the fault classes that lie on insulators in a training pack."""
    on_part: dict[int, list[bool]] = {label: [] for label in pack[0]["faults"].tolist()}
    for sample in pack:
        for box, label in zip(sample["boxes"].tolist(), sample["labels"].tolist(), strict=True):
            if label in on_part:
                on_part[label].append(any(share_inside(box, part) > SAME_FAULT for part in sample["parts"].tolist()))
    return [label for label, found in on_part.items() if found and np.mean(found) >= ON_PARTS]


def _seen(head: FaultHead, view: View, names: Sequence[str]) -> Seen:
    """Return what the head finds in one view."""
    features, picture = view.whole()
    found = best_boxes(head(features, picture), len(names), head.stride, OVERLAP)
    parts = zip(found.labels.tolist(), found.scores.tolist(), found.boxes.tolist(), strict=True)
    sample = {"picture": Pack(view.file)[0]["picture"], "boxes": view.truth.boxes.numpy()}
    detections = [Detection(names[label], score, box, True) for label, score, box in parts]
    return Seen(sample | {"labels": view.truth.labels.numpy()}, detections, picture.shape[2:])


def train_close_look(
    config: Modern, transformer: FrozenTransformer, inputs: Inputs, faults: Sequence[int], out: Path, run: Run
) -> tuple[CloseLook, CloseSpec]:
    """Return a close look for these classes. Its progress counts the views first, and then the steps."""
    pack = Pack(inputs["train"])
    names = [pack.classes[label] for label in faults]
    spec = CloseSpec(
        backbone=config.close_backbone,
        blocks=list(config.close_blocks),
        patch=transformer.patch,
        patches=config.close_patches,
        mirrored=config.close_mirrored,
        dilations=DILATIONS,
        classes=names,
        trusted=names,
    )
    chosen = chosen_closeups(pack, faults, config.close_views)
    each = min(config.close_views // len(chosen), MOST_VIEWS)
    with run.feature_folder() as folder:
        views: list[View] = []
        for view in make_views(chosen, each, transformer, config.close_patches, folder):
            views.append(view)
            run.progress(len(views), config.close_views)
        held_out = chosen_closeups(Pack(inputs["val"]), faults, CURVE_PHOTOS)
        on_curve = list(make_views(held_out, 1, transformer, config.close_patches, folder))
        seed(run)
        network = place(CloseLook(spec, transformer))
        tiles = Tiles(views, transformer.patch, config.close_tile)
        optimizers = muon_and_adam(network.head.parameters(), RATE_FACTOR * config.rate, weight_decay=0.05)

        def step(index: int) -> Losses:
            features, pictures, truths = tiles.batch(config.close_batch)
            with mixed_precision():
                raw = network.head(features, recolour(pictures, RECOLOURING))
            # A fault's edges are a matter of opinion, so its score should not depend on them.
            losses = grid_losses(raw, truths, len(faults), network.head.stride, by_fit=False)
            descend(torch.stack(list(losses.values())).sum(), *optimizers, clip=3.0)
            return {f"close {name}": loss for name, loss in losses.items()}

        fit(
            replace(run, progress=lambda done, total: run.progress(config.close_views + done, total)),
            out,
            steps=config.close_steps,
            networks=[network.head],
            optimizers=optimizers,
            step=step,
            judge=lambda: mean_ap50([_seen(network.head, view, names) for view in on_curve], names),
            metric="close ap50",
        )
    return network, spec
