"""ImageNet backbones from timm."""

import hashlib
from collections.abc import Sequence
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
        if not pretrained:
            raise
        raise WeightsUnavailable(
            f"The pretrained weights {name} could not be downloaded ({error}). "
            "Connect to huggingface.co once, or copy them into the Hugging Face cache."
        ) from error
    return network


def _refused(name: str, why: str) -> TrainingError:
    return TrainingError(f"The backbone {name} {why}. Choose another, such as resnet18.")


def _strides(name: str) -> list[int]:
    """Return the stride of each feature map that a backbone offers, without a download."""
    try:
        with torch.device("meta"):
            return backbone(name, pretrained=False, features_only=True).feature_info.reduction()
    except (RuntimeError, AssertionError, AttributeError, IndexError, TypeError) as error:
        raise _refused(name, "gives no feature maps") from error


def _giving(name: str, numbers: Sequence[int], pretrained: bool) -> Any:
    network = backbone(name, pretrained=pretrained, features_only=True, out_indices=tuple(numbers))
    if not _takes_any_size(network, network.feature_info.reduction()):
        raise _refused(name, "does not take pictures of any size")
    return network


def feature_map(name: str, number: int, pretrained: bool) -> Any:
    """Return a backbone that gives its n-th feature map, for pictures of any size, or refuse it in one line."""
    count = len(_strides(name))
    if number >= count:
        raise _refused(name, f"has the feature maps 0 to {count - 1}, and this network needs map {number}")
    return _giving(name, [number], pretrained)


def feature_maps(name: str, strides: Sequence[int], pretrained: bool) -> Any:
    """Return a backbone that gives a map at each of these strides, for pictures of any size, or refuse it."""
    offered = _strides(name)
    if not set(strides) <= set(offered):
        raise _refused(name, f"has the strides {sorted(set(offered))}, and this network needs {list(strides)}")
    last_at = {stride: number for number, stride in enumerate(offered)}
    return _giving(name, [last_at[stride] for stride in strides], pretrained)


@torch.no_grad()
def _takes_any_size(network: Any, strides: Sequence[int]) -> bool:
    """Many transformers take one size only, or put the channels last."""
    height, width = 64, 96
    expected = [(1, c, height // s, width // s) for c, s in zip(network.feature_info.channels(), strides, strict=True)]
    try:
        return [tuple(level.shape) for level in network.eval()(torch.zeros(1, 3, height, width))] == expected
    except (RuntimeError, AssertionError, ValueError):
        return False
    finally:
        network.train()


def layers_until(network: Any, stride: int) -> list[nn.Module]:
    """Return the layers that a backbone of `feature_maps` runs up to its map at this stride, if it has one."""
    names = [info["module"] for info in network.feature_info.info if info["reduction"] == stride]
    modules = dict(network.named_modules())
    # timm flattens the stages of some backbones, and then spells their names with an underscore.
    last = modules.get(names[-1], modules.get(names[-1].replace(".", "_"))) if names else None
    if last is None:
        return []
    leaves = [module for module in network.modules() if not list(module.children())]
    return leaves[: leaves.index(list(last.modules())[-1]) + 1]


def weights_digest(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()


def normalise(batch: Tensor) -> Tensor:
    mean, deviation = (torch.tensor(values, device=batch.device)[:, None, None] for values in (MEAN, DEVIATION))
    return (batch - mean) / deviation
