"""Learning to tell leaning crops from upright ones: the last stage of both recipes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from ..hardware import mixed_precision
from ..packs import Pack
from ..run import Inputs, Run
from ..training import Losses, descend, fit, spread
from .batches import Crops
from .config import Classifier
from .predictor import TowerPredictor
from .threshold import choose_threshold, separation

SMOOTHING = 0.02
CURVE_CROPS = 256
"""The validation curve is taken on at most so many crops of each class."""


def train_classifier(
    model: TowerPredictor, learner: nn.Module, crops: Crops, config: Classifier, inputs: Inputs, out: Path, run: Run
) -> None:
    """Train the part `learner` of the model, then set the model's threshold on the validation crops."""
    optimizer = torch.optim.AdamW(learner.parameters(), config.rate, weight_decay=0.05, fused=True)
    val = Pack(inputs["val"])
    anomalous = val.stack("anomalous")
    classes = np.flatnonzero(anomalous), np.flatnonzero(~anomalous)
    on_curve = [int(members[index]) for members in classes for index in spread(len(members), CURVE_CROPS)]

    def step(index: int) -> Losses:
        batch, labels = crops.labelled(run, index, config)
        with mixed_precision():
            logits = model.network(batch.contiguous(memory_format=torch.channels_last))
        loss = F.binary_cross_entropy_with_logits(logits.float(), labels.clamp(SMOOTHING, 1 - SMOOTHING))
        descend(loss, optimizer)
        return {"cross_entropy": loss}

    def validation(samples: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        verdicts = model.predict([val[sample][crops.size] for sample in samples])
        return np.array([verdict.score for verdict in verdicts]), anomalous[samples]

    fit(
        run,
        out,
        steps=config.steps,
        networks=[learner],
        optimizers=[optimizer],
        step=step,
        judge=lambda: separation(*validation(on_curve)),
        metric="auc",
    )
    threshold = choose_threshold(*validation(range(len(val))), config.target_recall)
    model.spec = replace(model.spec, threshold=threshold)
