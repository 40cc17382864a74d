"""Trains the close look."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..frozen import FrozenTransformer
from ..hardware import mixed_precision, place
from ..muon import muon_and_adam
from ..packs import Pack
from ..run import Run
from ..training import Losses, descend, fit, seed
from .centre_grid import grid_losses
from .close_look import CloseLook
from .close_views import Tiles, make_views
from .config import Modern
from .inference import SAME_FAULT, share_inside
from .spec import CloseSpec

ON_PARTS = 0.8
"""A close look is for a fault that lies on an insulator at least so often."""
RATE = 3e-3


def faults_on_parts(pack: Pack) -> list[int]:
    """Return the numbers of the fault classes that lie on insulators in a training pack."""
    on_part: dict[int, list[bool]] = {label: [] for label in pack[0]["faults"].tolist()}
    for sample in pack:
        for box, label in zip(sample["boxes"].tolist(), sample["labels"].tolist(), strict=True):
            if label in on_part:
                on_part[label].append(any(share_inside(box, part) > SAME_FAULT for part in sample["parts"].tolist()))
    return [label for label, found in on_part.items() if found and np.mean(found) >= ON_PARTS]


def train_close_look(
    config: Modern, transformer: FrozenTransformer, pack: Pack, faults: Sequence[int], out: Path, run: Run
) -> tuple[CloseLook, CloseSpec]:
    """Return a close look for these classes. Its progress counts the views first, and then the steps."""
    names = [pack.classes[label] for label in faults]
    spec = CloseSpec(
        backbone=config.close_backbone,
        blocks=list(config.close_blocks),
        patch=transformer.patch,
        patches=config.close_patches,
        mirrored=config.close_mirrored,
        classes=names,
        trusted=names,
    )
    with run.feature_folder() as folder:
        views = make_views(pack, faults, transformer, config.close_patches, config.close_views, folder, run)
        seed(run)
        network = place(CloseLook(spec, transformer))
        tiles = Tiles(views, transformer.patch)
        optimizers = muon_and_adam(network.head.parameters(), RATE, weight_decay=0.05)

        def step(index: int) -> Losses:
            features, pictures, truths = tiles.batch(config.close_batch)
            with mixed_precision():
                raw = network.head(features, pictures)
            losses = grid_losses(raw, truths, len(faults), network.head.stride)
            descend(torch.stack(list(losses.values())).sum(), *optimizers, clip=3.0)
            return {f"close {name}": loss for name, loss in losses.items()}

        head_run = replace(run, progress=lambda done, total: run.progress(config.close_views + done, total))
        fit(head_run, out, steps=config.close_steps, networks=[network.head], optimizers=optimizers, step=step)
    return network, spec
