"""The `modern` detector: on one grid of stride 8, the cells round a box's centre give its score and its edges.

It is a design of our own, in the manner of CenterNet (https://arxiv.org/abs/1904.07850).
The default backbone's weights, `resnet18.tv_in1k`, are under the BSD 3-Clause licence.
"""

import math
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_iou, generalized_box_iou_loss

from ..hardware import mixed_precision
from ..layers import Residual, conv_bn_relu
from ..pretrained import backbone, normalise
from .batches import GREY, MULTIPLE, Truth
from .spec import LOWEST_SCORE, MOST_BOXES, Found, InsulatorSpec

STRIDE = 8
SPREAD = 0.12
"""The deviation of a box's bell, as a share of its side."""
LEAST_BELL = 0.1
CANDIDATES = 400


def cell_centres(height: int, width: int, device: torch.device) -> Tensor:
    rows, columns = torch.meshgrid(*(torch.arange(n, device=device) for n in (height, width)), indexing="ij")
    return (torch.stack([columns, rows], 2).flatten(0, 1) + 0.5) * STRIDE


def assign(cells: Tensor, truth: Truth, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each cell and class: the height of the nearest box's bell, that box, and the cell's share of it."""
    centres = (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2
    sides = truth.boxes[:, 2:] - truth.boxes[:, :2]
    bells = (-((cells[:, None] - centres) / (sides * SPREAD).clamp(min=0.6 * STRIDE)).square().sum(2) / 2).exp()
    bells = bells / bells.amax(0)
    bells = bells * (bells >= LEAST_BELL)
    # The padding is a box of no height, which owns the cells that no other does.
    bell, owner = F.pad(bells[:, :, None] * F.one_hot(truth.labels, classes), (0, 0, 0, 1)).max(1)
    return bell, F.pad(truth.boxes, (0, 0, 0, 1))[owner], bell / F.pad(bells.sum(0), (0, 1), value=1)[owner]


def ignored_cells(cells: Tensor, truth: Truth, classes: int) -> Tensor:
    """For each cell and class, say whether the cell touches an ignored box of that class."""
    if truth.ignored is None:
        return cells.new_zeros(len(cells), classes, dtype=torch.bool)
    boxes = truth.ignored.boxes
    touching = ((cells[:, None] > boxes[:, :2] - STRIDE / 2) & (cells[:, None] < boxes[:, 2:] + STRIDE / 2)).all(2)
    return (touching[:, :, None] & F.one_hot(truth.ignored.labels, classes).bool()).any(1)


class CentreDetector(nn.Module):
    def __init__(self, spec: InsulatorSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.pretrained_part = backbone(spec.backbone, pretrained=pretrained, features_only=True, out_indices=(2, 3, 4))
        fine, middle, coarse = self.pretrained_part.feature_info.channels()
        width = spec.width
        self._classes = len(spec.classes)
        self.lateral = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
            for inputs, outputs in ((fine, width), (middle, 2 * width), (coarse, 2 * width))
        )
        self.context = nn.Sequential(Residual(2 * width, dilation=2), Residual(2 * width, dilation=3))
        self.merge = conv_bn_relu(2 * width, width)
        self.tower = nn.Sequential(conv_bn_relu(width, width), conv_bn_relu(width, width))
        self.score = nn.Conv2d(width, self._classes, 1)
        self.edges = nn.Conv2d(width, 4 * self._classes, 1)
        for head, start in ((self.score, -4.0), (self.edges, math.log(4))):
            nn.init.normal_(head.weight, std=0.01)
            nn.init.constant_(head.bias, start)  # type: ignore[arg-type]
        # The stem and the first stage stay as ImageNet left them, which spares a quarter of a step.
        children = dict(self.pretrained_part.named_children())
        last_frozen = self.pretrained_part.feature_info.info[1]["module"].replace(".", "_")
        self._frozen = list(children.values())[: list(children).index(last_frozen) + 1] if pretrained else []
        for layer in self._frozen:
            layer.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def forward(self, batch: Tensor) -> Tensor:
        """N x 5C x H/8 x W/8: each class's logit, then the logarithms of the distances to its box's edges."""
        features = self.pretrained_part(normalise(batch))
        fine, middle, coarse = (lateral(level) for lateral, level in zip(self.lateral, features, strict=True))
        middle = self.merge(middle + F.interpolate(self.context(coarse), scale_factor=2))
        x = self.tower(fine + F.interpolate(middle, scale_factor=2))
        with torch.autocast(x.device.type, enabled=False):
            return torch.cat([self.score(x.float()), self.edges(x.float())], 1)

    def _decode(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The cells' centres, logits as N x cells x C, and boxes as N x cells x C x 4."""
        cells = cell_centres(raw.shape[2], raw.shape[3], raw.device)
        logits, edges = raw.flatten(2).transpose(1, 2).split([self._classes, 4 * self._classes], 2)
        reach = edges.reshape(raw.shape[0], -1, self._classes, 4).clamp(max=6).exp() * STRIDE
        return cells, logits, torch.cat([cells[:, None] - reach[..., :2], cells[:, None] + reach[..., 2:]], 3)

    def losses(self, batch: Tensor, truths: Sequence[Truth]) -> dict[str, Tensor]:
        with mixed_precision():
            raw = self(batch)
        cells, logits, boxes = self._decode(raw)
        assigned = [assign(cells, truth, self._classes) for truth in truths]
        bell, targets, share = (torch.stack(part) for part in zip(*assigned, strict=True))
        near = bell > 0
        count = max(sum(len(truth.boxes) for truth in truths), 1)
        misfit = generalized_box_iou_loss(boxes[near], targets[near])
        # A cell should score as well as its box fits. Large boxes cover many cells, so each of those counts for less.
        quality = torch.zeros_like(bell)
        weight = torch.full_like(bell, 0.25)
        quality[near] = (1 - misfit.detach()).clamp(min=0.1) * bell[near].sqrt()
        weight[near] = 2 * (share[near] / bell[near]).clamp(min=0.04)
        weight[torch.stack([ignored_cells(cells, truth, self._classes) for truth in truths]) & ~near] = 0
        focus = weight * (logits.sigmoid() - quality).square()
        score = (focus * F.binary_cross_entropy_with_logits(logits, quality, reduction="none")).sum()
        return {"score": score / count, "box": 2 * (misfit * share[near]).sum() / count}

    def detect(self, picture: Tensor) -> Found:
        height, width = picture.shape[1:]
        padded = F.pad(picture[None], (0, -width % MULTIPLE, 0, -height % MULTIPLE), value=GREY)
        _, logits, boxes = self._decode(self(padded.contiguous(memory_format=torch.channels_last)))
        # Padded, so that even a very small picture has that many candidates.
        scores, best = F.pad(logits.flatten().sigmoid(), (0, CANDIDATES)).topk(CANDIDATES)
        scores, best = scores[scores >= LOWEST_SCORE], best[scores >= LOWEST_SCORE]
        boxes = boxes.reshape(-1, 4)[best]
        labels = best % self._classes
        kept = batched_nms(boxes, scores, labels, 0.5)[:MOST_BOXES]
        # The cells that agree with a kept box vote on its edges.
        votes = ((box_iou(boxes[kept], boxes) > 0.65) & (labels[kept, None] == labels)).float() * scores.square()
        return Found(votes @ boxes / votes.sum(1, keepdim=True).clamp(min=1e-12), scores[kept], labels[kept])
