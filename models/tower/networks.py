"""The networks of SE-f-AnoGAN (Zhong, Hu and Liu), on 28 x 28 pictures in [-1, 1], and the `modern` classifier.

It extends f-AnoGAN (https://doi.org/10.1016/j.media.2019.01.010) with squeeze-and-excitation
(https://arxiv.org/abs/1709.01507). The classifier is the start of a ResNet (https://arxiv.org/abs/1512.03385).
The default backbone's weights, `resnet18.tv_in1k`, are under the BSD 3-Clause licence.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from ..layers import Residual, SqueezeExcitation, conv_bn_relu, convolution
from ..pretrained import feature_map, normalise

SIDE = 28
LATENT = 100
FEATURE_SIDE = 16


@cache
def _averaging(side: int) -> Tensor:
    """Antialiased bilinear scaling as a matrix, which ONNX can hold."""
    distances = np.abs((np.arange(SIDE)[:, None] + 0.5) - (np.arange(side) + 0.5) * SIDE / side)
    weights = (1 - distances).clip(min=0)
    return torch.tensor(weights / weights.sum(1, keepdims=True), dtype=torch.float32)


def shrink(batch: Tensor) -> Tensor:
    """Square pictures in [0, 1], at the paper's size and range."""
    averaging = _averaging(int(batch.shape[2])).to(batch.device)
    with torch.autocast(batch.device.type, enabled=False):
        return (averaging @ batch @ averaging.T * 2 - 1).contiguous(memory_format=torch.channels_last)


def generator() -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(LATENT, 32 * 7 * 7),
        nn.Unflatten(1, (32, 7, 7)),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.ConvTranspose2d(32, 16, 4, 2, 1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.ConvTranspose2d(16, 3, 4, 2, 1),
        nn.Tanh(),
    )


class Critic(nn.Module):
    """Its last hidden layer is an 8 x 8 grid of four values each, laid out as 16 x 16 with every value in its place."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 4, 2, 2),
            nn.LeakyReLU(0.2),
            convolution(16, 32, stride=2),
            nn.LeakyReLU(0.2),
            convolution(32, 4),
            nn.LeakyReLU(0.2),
            nn.PixelShuffle(2),
        )
        self.verdict = nn.Linear(FEATURE_SIDE**2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.verdict(self.features(x).flatten(1))[:, 0]


def encoder(squeeze_excitation: bool) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(3, 16, stride=2),
        conv_bn_relu(16, 32, stride=2),
        SqueezeExcitation(32, reduction=4) if squeeze_excitation else nn.Identity(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, LATENT),
        nn.Tanh(),
    )


class Adversaries(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.generator = generator()
        self.critic = Critic()


class Extractor(nn.Module):
    """G, the critic's f, and E."""

    def __init__(self, squeeze_excitation: bool = True) -> None:
        super().__init__()
        self.gan = Adversaries()
        self.encoder = encoder(squeeze_excitation)

    def rebuild(self, x: Tensor) -> Tensor:
        return self.gan.generator(self.encoder(x))

    def forward(self, x: Tensor) -> Tensor:
        """f(x) - f(G(E(x))), shaped 16 x 16."""
        return self.gan.critic.features(x) - self.gan.critic.features(self.rebuild(x))

    def anomaly(self, x: Tensor, lambda_: float) -> Tensor:
        """MSE(x, G(E(x))) + λ·MSE(f(x), f(G(E(x)))), for each picture."""
        rebuilt = self.rebuild(x)
        f = self.gan.critic.features
        return (x - rebuilt).square().mean((1, 2, 3)) + lambda_ * (f(x) - f(rebuilt)).square().mean((1, 2, 3))


def residual_classifier() -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm2d(1),
        nn.PixelUnshuffle(2),
        conv_bn_relu(4, 48),
        Residual(48),
        conv_bn_relu(48, 64, stride=2),
        Residual(64),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 1),
        nn.Flatten(0),
    )


class PaperNetwork(nn.Module):
    def __init__(self, squeeze_excitation: bool) -> None:
        super().__init__()
        self.extractor = Extractor(squeeze_excitation)
        self.classifier = residual_classifier()

    def forward(self, batch: Tensor) -> Tensor:
        with torch.no_grad():
            difference = self.extractor(shrink(batch))
        return self.classifier(difference)


class ModernNetwork(nn.Module):
    def __init__(self, name: str, stages: int, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = feature_map(name, stages, pretrained)
        self.head = nn.Linear(self.backbone.feature_info.channels()[0], 1)

    def forward(self, batch: Tensor) -> Tensor:
        return self.head(self.backbone(normalise(batch))[0].mean((2, 3)))[:, 0]
