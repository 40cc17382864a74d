"""Writes a predictor's network as ONNX: bytes of N x H x W x 3 pictures in, the predictor's raw outputs out."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from .hardware import device
from .saving import Predictor


def network_inputs(model: Predictor[Any], pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The batches that the network is shown of these pictures."""
    shown: list[np.ndarray] = []

    def watch(batch: np.ndarray) -> list[np.ndarray]:
        shown.append(batch)
        return model.run(batch)

    type(model).answer(watch, model.spec, pictures)
    return shown


def export_onnx(model: Predictor[Any], picture: np.ndarray, to: Path | IO[bytes]) -> None:
    """By tracing on `picture`, since the newer exporter cannot follow torchvision's detectors."""
    sizes = {"pictures": {0: "count", 1: "height", 2: "width"}}
    example = torch.tensor(network_inputs(model, [picture])[0])
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.cpu(), (example,), to, input_names=["pictures"], dynamic_axes=sizes, dynamo=False)  # type: ignore[arg-type]
    model.to(device())
