"""f-AnoGAN: a WGAN-GP of normal pictures, and an encoder into its latent space.

Schlegl and others: https://doi.org/10.1016/j.media.2019.01.010
"""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..hardware import device
from ..run import Run
from ..training import Losses, constant, descend, fit
from .config import Encoder, Gan
from .networks import LATENT, Adversaries, Critic, Extractor

Normals = Callable[[int, int], Tensor]
"""Gives a step's batch of so many normal pictures, at the paper's size and range."""

BETAS = (0.5, 0.999)


def noise(count: int) -> Tensor:
    return torch.randn(count, LATENT, device=device())


def gradient_penalty(critic: Critic, real: Tensor, fake: Tensor) -> Tensor:
    between = torch.lerp(real, fake, torch.rand(len(real), 1, 1, 1, device=real.device)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.flatten(1).norm(dim=1) - 1).square().mean()


def train_gan(gan: Adversaries, normals: Normals, config: Gan, out: Path, run: Run) -> None:
    for_critic = torch.optim.Adam(gan.critic.parameters(), config.rate, BETAS, fused=True)
    for_generator = torch.optim.Adam(gan.generator.parameters(), config.rate, BETAS, fused=True)

    def step(index: int) -> Losses:
        count = config.batch * config.critic_steps
        with torch.no_grad():
            fakes = gan.generator(noise(count))
        for real, fake in zip(normals(index, count).split(config.batch), fakes.split(config.batch), strict=True):
            of_real, of_fake = gan.critic(torch.cat([real, fake])).chunk(2)
            distance = of_real.mean() - of_fake.mean()
            penalty = gradient_penalty(gan.critic, real, fake)
            descend(config.alpha * penalty - distance, for_critic)
        generator_loss = -gan.critic(gan.generator(noise(config.batch))).mean()
        descend(generator_loss, for_generator)
        return {"wasserstein": distance, "penalty": penalty, "generator": generator_loss}

    optimizers = [for_critic, for_generator]
    fit(run, out, steps=config.steps, networks=[gan], optimizers=optimizers, step=step, schedule=constant)


def train_encoder(extractor: Extractor, normals: Normals, config: Encoder, out: Path, run: Run) -> None:
    extractor.gan.eval()
    optimizer = torch.optim.Adam(extractor.encoder.parameters(), config.rate, BETAS, fused=True)

    def step(index: int) -> Losses:
        loss = extractor.anomaly(normals(index, config.batch), config.lambda_).mean()
        descend(loss, optimizer)
        return {"reconstruction": loss}

    fit(run, out, steps=config.steps, networks=[extractor.encoder], optimizers=[optimizer], step=step)
