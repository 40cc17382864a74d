"""The two recipes for a detector."""

import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch.optim import Optimizer

from ..frozen import FrozenTransformer
from ..hardware import place
from ..muon import muon_and_adam
from ..packs import Pack
from ..pretrained import weights_digest
from ..run import Inputs, Run
from ..training import trainable
from .close_look import CloseLook
from .close_training import faults_on_parts, train_close_look
from .config import Modern, Paper
from .predictor import InsulatorPredictor
from .rcnn import fit_anchors
from .spec import CloseSpec, InsulatorSpec
from .training import DetectorTraining
from .validation import Seen

BACKBONE_SHARE = 0.1
"""The pretrained backbone's share of the `modern` learning rate."""
PROBE_SHARE = 0.25
"""Where a close look is possible, the first look gets this share of its steps to show that none is needed."""
GOOD_ENOUGH = 0.9
"""With this AP50 for each fault by then, it gets the rest of its steps instead."""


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

    training = DetectorTraining(spec, config, inputs, out, run)
    sgd = torch.optim.SGD(trainable(training.model), config.alpha, momentum=0.9, weight_decay=1e-4, fused=True)
    training.first_look([sgd], training.steps, run)
    training.save(training.look(whole=False))


def _optimizers(model: InsulatorPredictor, rate: float) -> list[Optimizer]:
    old = trainable(model.network.pretrained_part)
    new = [parameter for parameter in trainable(model) if all(parameter is not other for other in old)]
    gentle = torch.optim.AdamW(old, rate * BACKBONE_SHARE, weight_decay=0.05, fused=True)
    return [gentle, *muon_and_adam(new, rate, weight_decay=0.05)]


def _keep_where_better(training: DetectorTraining, first: list[Seen], close: CloseLook, spec: CloseSpec) -> list[Seen]:
    """Give the model the close look for the faults that it finds better, and return what the model then finds."""
    model = training.model
    # The close look goes where a part is reported, so those thresholds come first.
    training.set_thresholds(first, [name for name in training.train.classes if name not in training.faults])
    model.close, model.spec = close, replace(model.spec, close=spec)
    seen = training.look(whole=True)
    before, after = training.ap50(first), training.ap50(seen)
    trusted = [name for name in spec["classes"] if after.get(name, 0) > before.get(name, 0)]
    if not trusted:
        model.close, model.spec = None, replace(model.spec, close=None)
        return first
    training.pretrained[spec["backbone"]] = weights_digest(close.transformer)
    model.spec = replace(model.spec, close=spec | {"trusted": trusted})
    return seen if trusted == spec["classes"] else training.look(whole=True)


def _probe(training: DetectorTraining, config: Modern, steps: int, run: Run) -> list[Seen]:
    """Train the first steps of the first look, which all trials share with the final run, and return what it finds."""
    shaping = {key: value for key, value in asdict(config).items() if key != "rate" and not key.startswith("close_")}
    training.first_look(_optimizers(training.model, config.probe_rate), steps, run.untuned(shaping))
    return training.look(whole=False)


def modern(config: Modern, inputs: Inputs, out: Path, run: Run) -> None:
    pack = Pack(inputs["train"])
    spec = InsulatorSpec(recipe="modern", classes=pack.classes, backbone=config.backbone, width=config.width)
    faults = faults_on_parts(pack) if config.close_look else []
    # Loaded now, so that missing weights are noticed before any training.
    transformer = place(FrozenTransformer(config.close_backbone, config.close_blocks, True)) if faults else None
    training = DetectorTraining(spec, config, inputs, out, run)
    done = 0
    if transformer:
        done = math.ceil(PROBE_SHARE * training.steps)
        total = done + config.close_views + config.close_steps
        seen = _probe(training, config, done, run.part("probe", 0, total))
        scores = training.ap50(seen)
        if any(scores.get(pack.classes[label], 0) < GOOD_ENOUGH for label in faults):
            close, close_spec = train_close_look(
                config, transformer, inputs, faults, out, run.part("close", done, total)
            )
            training.save(_keep_where_better(training, seen, close, close_spec))
            return
        run = replace(run, seed=run.seed + 1)
    rest = run.part("first", done, training.steps)
    training.first_look(_optimizers(training.model, config.rate), training.steps - done, rest)
    training.save(training.look(whole=False))
