"""Any timm backbone that gives feature maps trains, and any other is refused in one line."""

import pytest
import torch

from models.insulator.batches import Truth
from models.insulator.centres import CentreDetector
from models.insulator.spec import InsulatorSpec
from models.pretrained import feature_maps, layers_until
from models.run import TrainingError

BACKBONES = ["resnet18", "efficientnet_b0", "convnext_atto", "mobilenetv3_small_050", "regnetx_002"]


def detector(backbone):
    return CentreDetector(InsulatorSpec(recipe="modern", classes=["a"], backbone=backbone, width=16))


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_step_reaches_the_backbone(backbone):
    network = detector(backbone)
    truth = Truth(torch.tensor([[8.0, 8, 40, 40]]), torch.tensor([0]))
    sum(network.losses(torch.rand(2, 3, 64, 96), [truth, truth]).values()).backward()
    assert next(network.pretrained_part.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize("backbone", BACKBONES)
def test_only_the_early_layers_are_frozen(backbone):
    network = feature_maps(backbone, (8, 16, 32), pretrained=False)
    frozen = sum(parameter.numel() for layer in layers_until(network, 4) for parameter in layer.parameters())
    assert 0 < frozen < 0.1 * sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("backbone", ["vit_tiny_patch16_224", "swin_tiny_patch4_window7_224", "resnet17"])
def test_another_is_refused_in_one_line(backbone):
    with pytest.raises(TrainingError, match=backbone) as refusal:
        detector(backbone)
    assert "\n" not in str(refusal.value)
