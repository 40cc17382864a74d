"""Weights as safetensors, and models as weights with a JSON card."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from safetensors.torch import save as serialise
from torch import Tensor, nn

from .folders import CARD, FORMAT, WEIGHTS, ModelError, read_card
from .hardware import Network, device, from_bytes, place

Answer = TypeVar("Answer")
PROBE_SIDE = 64
PROBE_TOLERANCE = 1e-2
"""A share of the probe output's largest value: above the TF32 rounding of a GPU, far below a changed network."""


def save_weights(network: nn.Module, folder: Path, extra: Mapping[str, Tensor] | None = None) -> None:
    tensors = {**network.state_dict(), **(extra or {})}
    (folder / WEIGHTS).write_bytes(serialise({name: t.cpu().contiguous() for name, t in tensors.items()}))


def load_weights(network: Network, folder: Path) -> Network:
    network.load_state_dict(load_file(folder / WEIGHTS))
    return place(network).eval()


class Predictor(nn.Module, ABC, Generic[Answer]):
    """A model with its preprocessing and threshold, built from a `spec` dataclass alone and with no download."""

    Spec: ClassVar[type]
    answer: ClassVar[Callable[..., list[Any]]]
    """A function of (run, spec, pictures) that does all the work round the network, without torch."""
    spec: Any

    @abstractmethod
    def probe(self, batch: Tensor) -> Tensor:
        """Raw outputs for a batch in [0, 1], through as much of the network as gives smooth numbers."""

    def outputs(self, batch: Tensor) -> tuple[Tensor, ...]:
        """What `answer` works from."""
        return (self.probe(batch),)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return self.outputs(from_bytes(pictures))

    @torch.no_grad()
    def run(self, pictures: np.ndarray) -> list[np.ndarray]:
        return [output.cpu().numpy() for output in self(torch.tensor(pictures, device=device()))]

    def predict(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        """An answer for each H x W x 3 picture of bytes, whatever its size."""
        return type(self).answer(self.run, self.spec, pictures)

    def save(self, folder: Path, pretrained: Mapping[str, str] | None = None) -> None:
        """`pretrained` names the weights that training started from or leant on, with their digests."""
        sample = torch.rand(1, 3, PROBE_SIDE, PROBE_SIDE, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            save_weights(self, folder, {"probe.input": sample, "probe.output": self.eval().probe(sample.to(device()))})
        card = {"format": FORMAT, "spec": asdict(self.spec), "pretrained": dict(pretrained or {})}
        (folder / CARD).write_text(json.dumps(card, indent=2, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        tensors = load_file(folder / WEIGHTS)
        sample = tensors.pop("probe.input")
        expected = tensors.pop("probe.output")
        model = cls(cls.Spec(**read_card(folder)["spec"]))
        model.load_state_dict(tensors)
        place(model).eval()
        with torch.no_grad():
            error = (model.probe(sample.to(device())).cpu() - expected).abs().max()
        if not error <= PROBE_TOLERANCE * max(expected.abs().max().item(), 1.0):
            raise ModelError(
                f"{folder} no longer gives the answer that it was saved with (off by {error:.3g}). "
                "Install the library versions that its lineage names, or retrain."
            )
        return model
