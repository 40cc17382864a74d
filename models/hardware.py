"""Device, precision and memory layout."""

from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def has_bf16() -> bool:
    """Whether bf16 runs in hardware. Emulated, it is slower than fp32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def mixed_precision() -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=has_bf16())


def place(network: Network) -> Network:
    return network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def from_bytes(pictures: Tensor) -> Tensor:
    """N x H x W x C bytes as N x C x H x W values in [0, 1], channels last."""
    return pictures.permute(0, 3, 1, 2).float().div_(255)


def to_bytes(batch: Tensor) -> Tensor:
    return batch.float().clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1)


def to_batch(pictures: np.ndarray) -> Tensor:
    return from_bytes(torch.tensor(pictures, device=device()))


def to_pictures(batch: Tensor) -> np.ndarray:
    return to_bytes(batch.detach()).cpu().numpy()
