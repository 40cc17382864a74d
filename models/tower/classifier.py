"""Learning to tell leaning crops from upright ones: the last stage of both recipes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from ..hardware import mixed_precision
from ..packs import Pack
from ..run import Inputs, Run
from ..training import Losses, descend, fit
from .batches import Crops
from .config import Classifier
from .predictor import TowerPredictor
from .threshold import choose_threshold, separation

SMOOTHING = 0.02


def train_classifier(
    model: TowerPredictor, learner: nn.Module, crops: Crops, config: Classifier, inputs: Inputs, out: Path, run: Run
) -> None:
    """Train the part `learner` of the model, then set the model's threshold on the validation crops."""
    optimizer = torch.optim.AdamW(learner.parameters(), config.rate, weight_decay=0.05, fused=True)
    val = Pack(inputs["val"])

    def step(index: int) -> Losses:
        batch, labels = crops.labelled(run, index, config)
        with mixed_precision():
            logits = model.network(batch.contiguous(memory_format=torch.channels_last))
        loss = F.binary_cross_entropy_with_logits(logits.float(), labels.clamp(SMOOTHING, 1 - SMOOTHING))
        descend(loss, optimizer)
        return {"cross_entropy": loss}

    def validation() -> tuple[np.ndarray, np.ndarray]:
        verdicts = model.predict([sample[crops.size] for sample in val])
        return np.array([verdict.score for verdict in verdicts]), val.stack("anomalous")

    fit(
        run,
        out,
        steps=config.steps,
        networks=[learner],
        optimizers=[optimizer],
        step=step,
        judge=lambda: separation(*validation()),
    )
    model.spec = replace(model.spec, threshold=choose_threshold(*validation(), config.target_recall))
