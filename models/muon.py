"""Muon for convolutions. Jordan and others, 2024: https://kellerjordan.github.io/posts/muon/

PyTorch's `Muon` takes only matrices. timm's always orthogonalises in bf16, which doubles the restorer's training time
on a processor without bf16 instructions.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .hardware import has_bf16

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrix: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / (x.norm() + 1e-7)).to(torch.bfloat16 if has_bf16() else torch.float32)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.T if tall else x).float()


class Muon(Optimizer):
    """Steps are scaled to the size of AdamW's, so the two share a learning rate."""

    def __init__(self, params: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": rate, "decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - MOMENTUM)
                direction = kernel.grad.lerp(momentum, MOMENTUM).permute(0, 2, 3, 1)
                matrix = orthogonalise(direction.flatten(1))
                update = matrix.reshape(direction.shape).permute(0, 3, 1, 2)
                kernel.mul_(1 - group["lr"] * group["decay"])
                kernel.add_(update, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def muon_and_adam(parameters: Iterable[nn.Parameter], rate: float, weight_decay: float) -> list[Optimizer]:
    """Muon for the inner convolutions; Adam for the thin first and last ones, biases and norms."""
    inner: list[nn.Parameter] = []
    rest: list[nn.Parameter] = []
    for parameter in parameters:
        (inner if parameter.ndim == 4 and min(parameter.shape[:2]) >= 16 else rest).append(parameter)
    return [Muon(inner, rate, weight_decay), torch.optim.Adam(rest, rate / 2, (0.9, 0.99), fused=True)]
