"""Training batches of crops. Lean is the anomaly, so a crop is turned only where its label turns with it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..augment import recolour, signs, uniform
from ..hardware import device, to_batch
from ..packs import Pack
from ..run import Run
from ..training import draw
from .config import Classifier

LEAN_DEGREES = (7.0, 25.0)
UPRIGHT_DEGREES = 1.5
REAL_ANOMALOUS_SHARE = 0.15


def reframe(crops: Tensor, degrees: Tensor) -> Tensor:
    """Turn, flip, zoom and shift. Every crop is resampled alike, so that resampling tells nothing of the label."""
    count = len(crops)
    turn = degrees.deg2rad()
    zoom = uniform(count, 0.75, 1.05)
    cos = turn.cos() * zoom
    sin = turn.sin() * zoom
    flip = signs(count)
    across = uniform(count, -0.15, 0.15)
    down = uniform(count, -0.15, 0.15)
    matrix = torch.stack([cos * flip, -sin, across, sin * flip, cos, down], 1).view(count, 2, 3)
    grid = F.affine_grid(matrix.to(crops.device), list(crops.shape), align_corners=False)
    return F.grid_sample(crops, grid, padding_mode="reflection", align_corners=False)


def vary(crops: Tensor, degrees: Tensor | None = None) -> Tensor:
    wobble = uniform(len(crops), -UPRIGHT_DEGREES, UPRIGHT_DEGREES)
    return recolour(reframe(crops, wobble if degrees is None else wobble + degrees), 0.4)


class Crops:
    """The crops of a pack: each `crop` at full size, or its half-size `thumbnail`."""

    def __init__(self, pack: Pack, size: str = "crop") -> None:
        self.labels = pack.stack("anomalous")
        self._pack = pack
        self.size = size
        self._normal = np.flatnonzero(~self.labels)
        self._anomalous = np.flatnonzero(self.labels)

    def take(self, samples: np.ndarray) -> Tensor:
        return to_batch(self._pack.stack(self.size, samples))

    def normal(self, run: Run, step: int, count: int) -> Tensor:
        return self.take(self._normal[draw(run, step, len(self._normal), count)])

    def labelled(self, run: Run, step: int, config: Classifier) -> tuple[Tensor, Tensor]:
        """Normal crops, normal crops made to lean, and anomalous crops, with their labels."""
        leaned = round(config.batch * config.leaned_share)
        real = max(config.batch // 2 - leaned, round(config.batch * REAL_ANOMALOUS_SHARE), 1)
        upright = config.batch - leaned - real
        anomalous = self.take(self._anomalous[draw(run, step, len(self._anomalous), real)])
        crops = torch.cat([self.normal(run, step, upright + leaned), anomalous])
        lean = torch.cat([torch.zeros(upright), uniform(leaned, *LEAN_DEGREES) * signs(leaned), torch.zeros(real)])
        return vary(crops, lean), (torch.arange(config.batch, device=device()) >= upright).float()
