"""How a grid of cells stands for boxes: the cells round a box's centre give its score and its edges.

It is a design of our own, in the manner of CenterNet (https://arxiv.org/abs/1904.07850). A network's `raw` output is
N x 5C x rows x columns: each class's logit, then the logarithms of the distances to its box's edges, in cells.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_iou, generalized_box_iou_loss

from .batches import Truth
from .spec import LOWEST_SCORE, MOST_BOXES, Found

SPREAD = 0.12
"""The deviation of a box's bell, as a share of its side."""
LEAST_BELL = 0.1
USUAL_FIT = 0.8
CANDIDATES = 400


def output_layers(width: int, classes: int, reach: float = 4) -> tuple[nn.Conv2d, nn.Conv2d]:
    """Return the layers for the logits and for the edges. They start with unlikely boxes that reach so many cells."""
    layers = nn.Conv2d(width, classes, 1), nn.Conv2d(width, 4 * classes, 1)
    for layer, start in zip(layers, (-4.0, math.log(reach)), strict=True):
        nn.init.normal_(layer.weight, std=0.01)
        nn.init.constant_(layer.bias, start)  # type: ignore[arg-type]
    return layers


def cell_centres(height: int, width: int, stride: int, device: torch.device) -> Tensor:
    rows, columns = torch.meshgrid(*(torch.arange(n, device=device) for n in (height, width)), indexing="ij")
    return (torch.stack([columns, rows], 2).flatten(0, 1) + 0.5) * stride


def assign(cells: Tensor, truth: Truth, classes: int, stride: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each cell and class: the height of the nearest box's bell, that box, and the cell's share of it."""
    centres = (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2
    sides = truth.boxes[:, 2:] - truth.boxes[:, :2]
    bells = (-((cells[:, None] - centres) / (sides * SPREAD).clamp(min=0.6 * stride)).square().sum(2) / 2).exp()
    bells = bells / bells.amax(0)
    bells = bells * (bells >= LEAST_BELL)
    # The padding is a box of no height, which owns the cells that no other does.
    bell, owner = F.pad(bells[:, :, None] * F.one_hot(truth.labels, classes), (0, 0, 0, 1)).max(1)
    return bell, F.pad(truth.boxes, (0, 0, 0, 1))[owner], bell / F.pad(bells.sum(0), (0, 1), value=1)[owner]


def ignored_cells(cells: Tensor, truth: Truth, classes: int, stride: int) -> Tensor:
    """For each cell and class, say whether the cell touches an ignored box of that class."""
    if truth.ignored is None:
        return cells.new_zeros(len(cells), classes, dtype=torch.bool)
    boxes = truth.ignored.boxes
    touching = ((cells[:, None] > boxes[:, :2] - stride / 2) & (cells[:, None] < boxes[:, 2:] + stride / 2)).all(2)
    return (touching[:, :, None] & F.one_hot(truth.ignored.labels, classes).bool()).any(1)


def decode(raw: Tensor, classes: int, stride: int) -> tuple[Tensor, Tensor, Tensor]:
    """The cells' centres, logits as N x cells x C, and boxes as N x cells x C x 4."""
    cells = cell_centres(raw.shape[2], raw.shape[3], stride, raw.device)
    logits, edges = raw.flatten(2).transpose(1, 2).split([classes, 4 * classes], 2)
    reach = edges.reshape(raw.shape[0], -1, classes, 4).clamp(max=6).exp() * stride
    return cells, logits, torch.cat([cells[:, None] - reach[..., :2], cells[:, None] + reach[..., 2:]], 3)


def grid_losses(
    raw: Tensor, truths: Sequence[Truth], classes: int, stride: int, *, by_fit: bool = True
) -> dict[str, Tensor]:
    """With `by_fit`, a cell should score as well as its box fits. Without it, a loose box scores like a tight one."""
    cells, logits, boxes = decode(raw, classes, stride)
    assigned = [assign(cells, truth, classes, stride) for truth in truths]
    bell, targets, share = (torch.stack(part) for part in zip(*assigned, strict=True))
    near = bell > 0
    count = max(sum(len(truth.boxes) for truth in truths), 1)
    misfit = generalized_box_iou_loss(boxes[near], targets[near])
    quality = torch.zeros_like(bell)
    weight = torch.full_like(bell, 0.25)
    quality[near] = ((1 - misfit.detach()).clamp(min=0.1) if by_fit else USUAL_FIT) * bell[near].sqrt()
    # Large boxes cover many cells, so each of those counts for less.
    weight[near] = 2 * (share[near] / bell[near]).clamp(min=0.04)
    weight[torch.stack([ignored_cells(cells, truth, classes, stride) for truth in truths]) & ~near] = 0
    focus = weight * (logits.sigmoid() - quality).square()
    score = (focus * F.binary_cross_entropy_with_logits(logits, quality, reduction="none")).sum()
    return {"score": score / count, "box": 2 * (misfit * share[near]).sum() / count}


def best_boxes(raw: Tensor, classes: int, stride: int, overlap: float = 0.5) -> Found:
    """Return one picture's boxes. Of two of a class whose IoU is above `overlap`, the better stays."""
    _, logits, boxes = decode(raw, classes, stride)
    # Padded, so that even a very small picture has that many candidates.
    scores, best = F.pad(logits.flatten().sigmoid(), (0, CANDIDATES)).topk(CANDIDATES)
    scores, best = scores[scores >= LOWEST_SCORE], best[scores >= LOWEST_SCORE]
    boxes = boxes.reshape(-1, 4)[best]
    labels = best % classes
    kept = batched_nms(boxes, scores, labels, overlap)[:MOST_BOXES]
    # The cells that agree with a kept box vote on its edges.
    votes = ((box_iou(boxes[kept], boxes) > 0.65) & (labels[kept, None] == labels)).float() * scores.square()
    return Found(votes @ boxes / votes.sum(1, keepdim=True).clamp(min=1e-12), scores[kept], labels[kept])
