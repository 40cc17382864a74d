"""SE-DenseNet Faster R-CNN (Fan and others), on torchvision's detector with a feature pyramid.

It combines Faster R-CNN (https://arxiv.org/abs/1506.01497), DenseNet (https://arxiv.org/abs/1608.06993) and
squeeze-and-excitation (https://arxiv.org/abs/1709.01507).
The default backbone's weights, `densenet121.ra_in1k`, are under the Apache 2.0 licence.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from ..hardware import has_bf16
from ..layers import SqueezeExcitation
from ..pretrained import DEVIATION, MEAN, backbone
from ..run import TrainingError
from .batches import Truth
from .proposals import EvenProposals
from .spec import LOWEST_SCORE, MOST_BOXES, Found, InsulatorSpec

POOLED = 7


def fit_anchors(boxes: np.ndarray, levels: int) -> tuple[list[list[float]], list[float]]:
    """Two sizes for each level, and four ratios of height to width, spread over those of the training boxes."""
    width, height = np.maximum(boxes[:, 2:] - boxes[:, :2], 1).T
    smallest, largest = np.quantile(np.sqrt(width * height), [0.04, 0.92])
    flattest, tallest = np.quantile(height / width, [0.06, 0.94])
    sizes = np.geomspace(smallest, largest, 2 * levels).clip(min=4)
    ratios = np.geomspace(flattest, tallest, 4)
    return sizes.reshape(levels, 2).round(1).tolist(), ratios.round(3).tolist()


class SEDenseNetPyramid(nn.Module):
    """The stem, the first dense block and all batch statistics stay as ImageNet left them."""

    def __init__(self, spec: InsulatorSpec, pretrained: bool) -> None:
        super().__init__()
        if not spec.backbone.startswith("densenet"):
            raise TrainingError(f"The paper recipe is built on a DenseNet, such as densenet121; not {spec.backbone}.")
        dense = backbone(spec.backbone, pretrained=pretrained)
        layers = dict(dense.features.named_children())
        widths = [info["num_chs"] for info in dense.feature_info[1 : spec.blocks + 1]]
        self.dense = nn.ModuleList([nn.Sequential(*list(layers.values())[: list(layers).index("denseblock1") + 1])])
        for number in range(2, spec.blocks + 1):
            self.dense.append(nn.Sequential(layers[f"transition{number - 1}"], layers[f"denseblock{number}"]))
        self.excitations = nn.ModuleList(
            SqueezeExcitation(w) if spec.squeeze_excitation else nn.Identity() for w in widths
        )
        # A dense block's outputs are raw convolutions of very different sizes.
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in widths[1:])
        self.pyramid = FeaturePyramidNetwork(widths[1:], spec.width)
        self.out_channels = spec.width
        self._pretrained = pretrained
        self.dense[0].requires_grad_(not pretrained)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.dense.train(mode and not self._pretrained)
        return self

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.training and has_bf16()):
            x = x.contiguous(memory_format=torch.channels_last)
            features = []
            for block, excitation in zip(self.dense, self.excitations, strict=True):
                x = excitation(block(x))
                features.append(x)
            levels = {str(i): norm(f) for i, (norm, f) in enumerate(zip(self.norms, features[1:], strict=True))}
            return {name: level.float() for name, level in self.pyramid(levels).items()}


class RCNN(nn.Module):
    def __init__(self, spec: InsulatorSpec, pretrained: bool = False) -> None:
        super().__init__()
        levels = len(spec.anchor_sizes)
        hidden = 4 * spec.width
        anchors = AnchorGenerator([tuple(sizes) for sizes in spec.anchor_sizes], [spec.anchor_ratios] * levels)
        self.detector = FasterRCNN(
            SEDenseNetPyramid(spec, pretrained),
            image_mean=MEAN,
            image_std=DEVIATION,
            rpn_anchor_generator=anchors,
            box_roi_pool=MultiScaleRoIAlign([str(level) for level in range(levels)], POOLED, 2),
            box_head=TwoMLPHead(spec.width * POOLED**2, hidden),
            box_predictor=FastRCNNPredictor(hidden, len(spec.classes) + 1),
            box_batch_size_per_image=spec.proposals,
            box_positive_fraction=0.5,
            box_score_thresh=LOWEST_SCORE,
            box_nms_thresh=0.45,
            box_detections_per_img=MOST_BOXES,
        )
        self.detector.rpn = EvenProposals(
            anchors,
            self.detector.rpn.head,
            fg_iou_thresh=0.5,
            bg_iou_thresh=0.3,
            batch_size_per_image=spec.proposals,
            positive_fraction=0.5,
            pre_nms_top_n=dict.fromkeys(("training", "testing"), 2 * spec.proposals),
            post_nms_top_n=dict.fromkeys(("training", "testing"), 2 * spec.proposals),
            nms_thresh=0.7,
        )
        # Pictures arrive at the scale that the model learns at.
        self.detector.transform.resize = lambda image, target: (image, target)

    @property
    def pretrained_part(self) -> nn.Module:
        return self.detector.backbone.dense

    def forward(self, batch: Tensor) -> Tensor:
        return self.detector.backbone(batch)["0"]

    def losses(self, batch: Tensor, truths: Sequence[Truth]) -> dict[str, Tensor]:
        targets = [{"boxes": truth.boxes, "labels": truth.labels + 1} for truth in truths]
        for target, truth in zip(targets, truths, strict=True):
            if truth.ignored:
                target["ignored"] = truth.ignored.boxes
        return {name.removeprefix("loss_"): loss for name, loss in self.detector(list(batch), targets).items()}

    def detect(self, picture: Tensor) -> Found:
        (found,) = self.detector([picture])
        return Found(found["boxes"], found["scores"], found["labels"] - 1)
