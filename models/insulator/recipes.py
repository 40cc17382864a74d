"""Training of both detectors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.optim import Optimizer

from ..hardware import place
from ..muon import muon_and_adam
from ..packs import Pack
from ..pretrained import weights_digest
from ..run import Inputs, Run
from ..training import Losses, descend, fit, seed, trainable
from .batches import Scenes
from .config import Detection, Modern, Paper
from .matching import IGNORED, Ignored, average_precision, best_threshold, match
from .predictor import InsulatorPredictor
from .rcnn import fit_anchors
from .spec import InsulatorSpec

BACKBONE_SHARE = 0.1
"""The pretrained backbone's share of the `modern` learning rate."""


def matched(model: InsulatorPredictor, pack: Pack) -> tuple[np.ndarray, np.ndarray, int]:
    """The scores of the boxes that count in a pack, which of them are right, and how many true boxes there are."""
    scores = []
    hits = []
    for sample in pack:
        found = model.predict([sample["picture"]])[0].boxes
        boxes = np.array([detection.box for detection in found]).reshape(-1, 4)
        labels = np.array([pack.classes.index(detection.label) for detection in found], int)
        ignored = None
        if "ignored_boxes" in sample:
            ignored = Ignored(sample["ignored_boxes"], sample["ignored_labels"], sample["ignored_crowds"])
        taken = match(boxes, labels, sample["boxes"], sample["labels"], 0.5, ignored)
        scores += [detection.score for detection, index in zip(found, taken, strict=True) if index != IGNORED]
        hits += (taken[taken != IGNORED] >= 0).tolist()
    return np.array(scores), np.array(hits, bool), sum(len(sample["boxes"]) for sample in pack)


def train_detector(
    spec: InsulatorSpec,
    optimizers_for: Callable[[InsulatorPredictor], Sequence[Optimizer]],
    config: Detection,
    inputs: Inputs,
    out: Path,
    run: Run,
) -> None:
    seed(run)
    pack = Pack(inputs["train"])
    val = Pack(inputs["val"])
    steps = min(config.steps, math.ceil(config.most_passes * len(pack) / config.batch))
    scenes = Scenes(pack, reshaped=spec.recipe == "modern" and steps < config.steps)
    model = InsulatorPredictor(replace(spec, side=scenes.side), config.pretrained)
    pretrained = {config.backbone: weights_digest(model.network.pretrained_part)} if config.pretrained else {}
    optimizers = optimizers_for(place(model))

    def step(index: int) -> Losses:
        losses = model.network.losses(*scenes.batch(run, index, config.batch))
        descend(torch.stack(list(losses.values())).sum(), *optimizers, clip=3.0)
        return losses

    fit(
        run,
        out,
        steps=steps,
        networks=[model],
        optimizers=optimizers,
        step=step,
        judge=lambda: average_precision(*matched(model, val)),
    )
    model.spec = replace(model.spec, threshold=best_threshold(*matched(model, val)))
    model.save(out, pretrained)


def paper(config: Paper, inputs: Inputs, out: Path, run: Run) -> None:
    pack = Pack(inputs["train"])
    sizes, ratios = fit_anchors(np.concatenate([sample["boxes"] for sample in pack]), config.blocks - 1)
    spec = InsulatorSpec(
        recipe="paper",
        classes=pack.classes,
        backbone=config.backbone,
        width=config.width,
        squeeze_excitation=config.squeeze_excitation,
        blocks=config.blocks,
        proposals=config.proposals,
        anchor_sizes=sizes,
        anchor_ratios=ratios,
    )

    def sgd(model: InsulatorPredictor) -> list[Optimizer]:
        return [torch.optim.SGD(trainable(model), config.alpha, momentum=0.9, weight_decay=1e-4, fused=True)]

    train_detector(spec, sgd, config, inputs, out, run)


def modern(config: Modern, inputs: Inputs, out: Path, run: Run) -> None:
    classes = Pack(inputs["train"]).classes
    spec = InsulatorSpec(recipe="modern", classes=classes, backbone=config.backbone, width=config.width)

    def optimizers(model: InsulatorPredictor) -> list[Optimizer]:
        old = trainable(model.network.pretrained_part)
        new = [parameter for parameter in trainable(model) if all(parameter is not other for other in old)]
        gentle = torch.optim.AdamW(old, config.rate * BACKBONE_SHARE, weight_decay=0.05, fused=True)
        return [gentle, *muon_and_adam(new, config.rate, weight_decay=0.05)]

    train_detector(spec, optimizers, config, inputs, out, run)
