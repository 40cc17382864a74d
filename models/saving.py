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

from . import glance
from .familiarity import Familiarity, FamiliaritySpec
from .folders import CARD, FORMAT, WEIGHTS, ModelError, read_card
from .frozen import FrozenTransformer
from .hardware import Network, device, from_bytes, place

Answer = TypeVar("Answer")
PROBE_SIDE = 64
PROBE_TOLERANCE = 1e-2
"""A share of the probe output's largest value: above the TF32 rounding of a GPU, far below a changed network."""


def save_weights(network: nn.Module, folder: Path, extra: Mapping[str, Tensor] | None = None) -> None:
    tensors = {**network.state_dict(), **(extra or {})}
    for name, part in network.named_modules():
        if isinstance(part, FrozenTransformer):
            tensors |= {key: tensor.half() for key, tensor in part.state_dict(prefix=f"{name}.").items()}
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

    def __init__(self) -> None:
        super().__init__()
        self.familiarity: Familiarity | None = None
        """It says which pictures are unlike the training photos."""

    def further_networks(self) -> dict[str, Any]:
        """Return the networks beside the main one, by name. Each takes bytes as this one does, and has a `probe`."""
        return {glance.NETWORK: self.familiarity} if self.familiarity else {}

    @abstractmethod
    def probe(self, batch: Tensor) -> Tensor:
        """Raw outputs for a batch in [0, 1], through as much of the network as gives smooth numbers."""

    def outputs(self, batch: Tensor) -> tuple[Tensor, ...]:
        """What `answer` works from."""
        return (self.probe(batch),)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return self.outputs(from_bytes(pictures))

    @torch.no_grad()
    def run(self, pictures: np.ndarray, network: str = "") -> list[np.ndarray]:
        """Return the outputs of the main network, or of one of the `further_networks`."""
        module = self.further_networks()[network] if network else self
        return [output.cpu().numpy() for output in module(torch.tensor(pictures, device=device()))]

    def predict(self, pictures: Sequence[np.ndarray]) -> list[Answer]:
        """An answer for each H x W x 3 picture of bytes, whatever its size."""
        return type(self).answer(self.run, self.spec, pictures)

    @torch.no_grad()
    def _probe_outputs(self, sample: Tensor) -> dict[str, Tensor]:
        networks = {"output": self, **self.further_networks()}
        return {f"probe.{name}": network.probe(sample.to(device())).cpu() for name, network in networks.items()}

    def save(self, folder: Path, pretrained: Mapping[str, str] | None = None) -> None:
        """`pretrained` names the weights that training started from or leant on, with their digests."""
        sample = torch.rand(1, 3, PROBE_SIDE, PROBE_SIDE, generator=torch.Generator().manual_seed(0))
        save_weights(self, folder, {"probe.input": sample, **self.eval()._probe_outputs(sample)})
        card: dict[str, Any] = {"format": 1, "spec": asdict(self.spec), "pretrained": dict(pretrained or {})}
        if self.familiarity:
            card |= {"format": FORMAT, "familiarity": asdict(self.familiarity.spec)}
            card["pretrained"] |= self.familiarity.provenance()
        (folder / CARD).write_text(json.dumps(card, indent=2, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = read_card(folder)
        tensors = load_file(folder / WEIGHTS)
        probes = {name: tensors.pop(name) for name in list(tensors) if name.startswith("probe.")}
        model = cls(cls.Spec(**card["spec"]))  # type: ignore[call-arg]
        if "familiarity" in card:
            model.familiarity = Familiarity(FamiliaritySpec(**card["familiarity"]))
        model.load_state_dict(tensors)
        place(model).eval()
        for name, output in model._probe_outputs(probes["probe.input"]).items():
            error = (output - probes[name]).abs().max()
            if not error <= PROBE_TOLERANCE * max(probes[name].abs().max().item(), 1.0):
                raise ModelError(
                    f"{folder} no longer gives the answer that it was saved with (off by {error:.3g}). "
                    "Install the library versions that its lineage names, or retrain."
                )
        return model
