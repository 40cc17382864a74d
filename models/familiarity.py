"""Measures how unlike its training photos a picture is, so that a model can decline what it does not know.

The measure is the squared Mahalanobis distance of a frozen network's features from those of the training photos.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .familiarity_config import Familiar
from .frozen import FeatureCache, FrozenTransformer
from .glance import glance
from .hardware import from_bytes, mixed_precision, place, to_batch
from .packs import Arrays, Pack
from .pretrained import weights_digest
from .run import Inputs, Run
from .training import spread

PATCHES = 8
SHRINKAGE = 0.5
"""This share of the features' mean variance is added to each, since there may be fewer photos than features."""
MOST_SAMPLES = {"train": 1500, "val": 500}
LEAST_DEVIATION = 0.12
"""As a share of the mean distance. A few validation photos can look more alike than the next ones will."""


@dataclass(frozen=True, kw_only=True)
class FamiliaritySpec:
    backbone: str
    blocks: int
    limit: float = 0.0
    """A picture at a greater distance is declined."""
    sensor: str = ""
    """`visible` or `infrared`, if the cameras' tags said so of the training photos."""


class Familiarity(nn.Module):
    def __init__(self, spec: FamiliaritySpec, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.transformer = FrozenTransformer(spec.backbone, [spec.blocks], pretrained)
        width = 2 * self.transformer.channels
        self.mean = nn.Buffer(torch.zeros(width))
        self.whitening = nn.Buffer(torch.eye(width))

    def describe(self, batch: Tensor) -> Tensor:
        """Return features of the whole picture, and of its middle, where a crop has its subject."""
        whole, patches = self.transformer(F.interpolate(batch, PATCHES * self.transformer.patch, mode="bilinear"))
        middle = patches[:, 2:6, 3:5].mean((1, 2))
        return torch.cat([F.normalize(whole.float()), F.normalize(middle.float())], 1)

    def distance(self, features: Tensor) -> Tensor:
        return ((features - self.mean) @ self.whitening).square().sum(1)

    def probe(self, batch: Tensor) -> Tensor:
        return self.distance(self.describe(batch))

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return (self.probe(from_bytes(pictures)),)

    def fit(self, features: Tensor) -> None:
        """Set the mean and the whitening from the training photos' features."""
        variances, axes = torch.linalg.eigh(torch.cov(features.double().T, correction=0))
        self.mean.copy_(features.mean(0))
        self.whitening.copy_(axes * (variances.clamp(min=0) + SHRINKAGE * variances.mean() + 1e-9).rsqrt())

    def provenance(self) -> dict[str, str]:
        """Return its entry among a model's pretrained weights."""
        return {f"{self.spec.backbone} (familiarity)": weights_digest(self.transformer)}


def choose_limit(distances: Sequence[float], deviations: float) -> float:
    """Return the distance that few further photos like these will pass. Fewer give more room."""
    mean = statistics.fmean(distances)
    deviation = max(statistics.pstdev(distances), LEAST_DEVIATION * mean)
    return mean + deviations * deviation * (1 + 2 / len(distances))


def as_if_left_out(distances: Tensor) -> Tensor:
    """Return the distances that the training photos would each have from all the others (Sherman-Morrison)."""
    others = max(len(distances) - 1, 1)
    return (1 + 1 / others) ** 2 * distances / (1 - distances / others).clamp(min=1e-6)


@torch.no_grad()
def learn_familiarity(config: Familiar, inputs: Inputs, keys: Sequence[str], run: Run) -> Familiarity:
    """Learn what the training pictures look like, and set the limit on the validation pictures.

    `keys` name the pictures in a pack's sample. Call it before training, so that missing weights are noticed at once.
    """
    spec = FamiliaritySpec(backbone=config.familiarity_backbone, blocks=config.familiarity_blocks)
    network = place(Familiarity(spec, pretrained=True))

    def describe(picture: np.ndarray) -> Arrays:
        with mixed_precision():
            return {"features": network.describe(to_batch(picture[None]))[0].cpu().numpy()}

    features = {}
    with run.feature_folder() as folder:
        cache = FeatureCache(folder, network.transformer, __file__)
        for split, most in MOST_SAMPLES.items():
            pack = Pack(inputs[split])
            glances = (glance(pack[sample][key]) for sample in spread(len(pack), most) for key in keys)
            files = [cache.file(picture.tobytes(), partial(describe, picture)) for picture in glances]
            features[split] = network.mean.new_tensor(np.stack([Pack(file)[0]["features"].copy() for file in files]))
    network.fit(features["train"])
    # Distances have a long tail, which a few validation photos can miss and the training photos then show.
    samples = network.distance(features["val"]), as_if_left_out(network.distance(features["train"]))
    limit = max(choose_limit(distances.tolist(), config.familiarity_deviations) for distances in samples)
    network.spec = replace(spec, limit=limit, sensor=Pack(inputs["train"]).sensor)
    return network
