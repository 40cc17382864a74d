"""ImageNet backbones from timm."""

import hashlib
from typing import Any

import timm
import torch
from torch import Tensor, nn

from .run import TrainingError, WeightsUnavailable

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def backbone(name: str, *, pretrained: bool, **options: Any) -> Any:
    """Weights that cannot be had are an error, never a silent start from nothing."""
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture) or (tag and name not in timm.list_pretrained(f"{architecture}.*")):
        raise TrainingError(f"timm has no backbone named {name!r}.")
    try:
        network = timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        raise WeightsUnavailable(
            f"The pretrained weights {name} could not be downloaded ({error}). "
            "Connect to huggingface.co once, or copy them into the Hugging Face cache."
        ) from error
    return network


def weights_digest(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()


def normalise(batch: Tensor) -> Tensor:
    mean, deviation = (torch.tensor(values, device=batch.device)[:, None, None] for values in (MEAN, DEVIATION))
    return (batch - mean) / deviation
