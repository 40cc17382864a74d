"""Random changes to a whole batch at once."""

import torch
from torch import Tensor


def uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count).uniform_(low, high)


def signs(count: int) -> Tensor:
    return torch.randint(2, (count,)) * 2.0 - 1


def recolour(batch: Tensor, strength: float) -> Tensor:
    """Vary each picture's saturation, contrast, brightness and white balance."""

    def factor(spread: float, channels: int = 1) -> Tensor:
        return 1 + spread * torch.empty(len(batch), channels, 1, 1).uniform_(-1, 1).to(batch.device)

    grey = batch.mean(1, keepdim=True)
    batch = torch.lerp(grey, batch, factor(strength))
    batch = torch.lerp(grey.mean((2, 3), keepdim=True), batch, factor(strength))
    return (batch * factor(strength) * factor(strength / 3, 3)).clamp_(0, 1)
