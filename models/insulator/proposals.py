"""A proposal network that gives a small box as much say as a large one."""

import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import box_area, box_iou

ANCHORS_A_BOX = 6
SHAKEN_A_BOX = 16
SHAKE = 0.16
Targets = list[dict[str, Tensor]]
OUTSIDE = [[-32.0, -32.0, -16.0, -16.0]]


def is_ignored(boxes: Tensor, target: dict[str, Tensor]) -> Tensor:
    """Say which boxes lie at least half in one of the target's ignored boxes, and fit none of its true ones."""
    ignored = target["ignored"]
    sides = torch.minimum(boxes[:, None, 2:], ignored[:, 2:]) - torch.maximum(boxes[:, None, :2], ignored[:, :2])
    covered = (sides.clamp(min=0).prod(2) >= box_area(boxes)[:, None] / 2).any(1)
    return covered & ~(box_iou(boxes, target["boxes"]) >= 0.5).any(1)


class EvenProposals(RegionProposalNetwork):
    """A string overlaps dozens of anchors and a fault only one or two, so plain sampling starves the faults."""

    def assign_targets_to_anchors(self, anchors: list[Tensor], targets: Targets) -> tuple[list[Tensor], list[Tensor]]:
        """Each box's best few anchors are its positives; its other positives are ignored."""
        labels, matched = super().assign_targets_to_anchors(anchors, targets)
        for of_photo, boxes, target, label in zip(anchors, matched, targets, labels, strict=True):
            label[label == 1] = -1
            if "ignored" in target:
                label[is_ignored(of_photo, target)] = -1
            if len(target["boxes"]):
                overlap, best = box_iou(target["boxes"], of_photo).topk(min(ANCHORS_A_BOX, len(of_photo)), dim=1)
                near = (overlap >= self.proposal_matcher.low_threshold) | (overlap == overlap[:, :1])
                label[best[near]] = 1
                boxes[best[near]] = target["boxes"][near.nonzero()[:, 0]]
        return labels, matched

    def forward(
        self, images: ImageList, features: dict[str, Tensor], targets: Targets | None = None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """In training, shaken copies of the true boxes join the proposals, so the box head learns at once."""
        proposals, losses = super().forward(images, features, targets)
        for index, target in enumerate(targets or []):
            if "ignored" in target:
                kept = proposals[index][~is_ignored(proposals[index], target)]
                # The box head's loss is a mean, so one proposal must remain even where a crowd fills the picture.
                proposals[index] = kept if len(kept) else kept.new_tensor(OUTSIDE)
            boxes = target["boxes"].repeat(SHAKEN_A_BOX, 1)
            shake = (torch.randn_like(boxes) * SHAKE).clamp(-0.4, 0.4) * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
            proposals[index] = torch.cat([proposals[index], boxes + shake])
        return proposals, losses
