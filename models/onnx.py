"""Writes a predictor's network as ONNX: bytes of N x H x W x 3 pictures in, the predictor's raw outputs out."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .saving import Predictor


def export_onnx(model: Predictor[Any], picture: np.ndarray, path: Path) -> None:
    """By tracing on `picture`, since the newer exporter cannot follow torchvision's detectors."""
    shown: list[np.ndarray] = []

    def watch(batch: np.ndarray) -> list[np.ndarray]:
        shown.append(batch)
        return model.run(batch)

    type(model).answer(watch, model.spec, [picture])
    sizes = {"pictures": {0: "count", 1: "height", 2: "width"}}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        example = torch.tensor(shown[0])
        torch.onnx.export(model.cpu(), (example,), path, input_names=["pictures"], dynamic_axes=sizes, dynamo=False)
