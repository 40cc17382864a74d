"""The `paper` recipe: the attentive GAN with all its losses."""

from pathlib import Path
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from ..familiarity import learn_familiarity
from ..hardware import mixed_precision, place
from ..packs import Pack
from ..pretrained import feature_map, normalise, weights_digest
from ..run import Inputs, Run
from ..sheets import save_sheet
from ..training import Losses, descend, fit, seed
from .attentive import ATTENTION_STRIDE, Discriminator, Generator
from .batches import pairs
from .config import Paper
from .predictor import RaindropPredictor, RaindropSpec

SCALE_WEIGHTS = (0.6, 0.8, 1.0)
ADVERSARIAL_WEIGHT = 0.01
PIXEL_RANGE = 4.0
"""Pixel errors are taken on a scale of about unit deviation, as the perceptual network's inputs are."""


def drop_mask(rainy: Tensor, clean: Tensor, threshold: float) -> Tensor:
    return ((rainy - clean).abs().mean(1, keepdim=True) > threshold).float()


def attention_loss(maps: list[Tensor], mask: Tensor, theta: float) -> Tensor:
    """Σ θ^(N-t)·MSE(A_t, M)"""
    target = F.avg_pool2d(mask, ATTENTION_STRIDE)
    return torch.stack([theta ** (len(maps) - t) * F.mse_loss(a, target) for t, a in enumerate(maps, 1)]).sum()


def multiscale_loss(scales: list[Tensor], clean: Tensor) -> Tensor:
    errors = [F.mse_loss(scale, F.avg_pool2d(clean, clean.shape[3] // scale.shape[3])) for scale in scales]
    return PIXEL_RANGE**2 * torch.stack([w * e for w, e in zip(SCALE_WEIGHTS, errors, strict=True)]).sum()


def perceptual_loss(network: nn.Module, cleaned: Tensor, clean: Tensor) -> Tensor:
    """MSE of features, as a share of their energy, so that its weight does not depend on the network."""
    with mixed_precision():
        ours = network(normalise(cleaned))[0].float()
        theirs = network(normalise(clean))[0].float()
    return 0.05 * F.mse_loss(ours, theirs) / (theirs.square().mean() + 1e-6)


def discriminator_loss(judge: Discriminator, clean: Tensor, cleaned: Tensor, last_map: Tensor, gamma: float) -> Tensor:
    """-log D(R) - log(1 - D(O)) + γ·(MSE(D_map(O), A_N) + MSE(D_map(R), 0))"""
    with mixed_precision():
        logits, maps = judge(torch.cat([clean, cleaned]))
    of_clean, of_cleaned = logits.chunk(2)
    map_clean, map_cleaned = maps.chunk(2)
    verdicts = -F.logsigmoid(of_clean).mean() - F.logsigmoid(-of_cleaned).mean()
    return verdicts + gamma * (F.mse_loss(map_cleaned, last_map) + map_clean.square().mean())


def optimizer_for(network: nn.Module, config: Paper) -> Optimizer:
    if config.optimizer == "sgd":
        return torch.optim.SGD(network.parameters(), config.rate, momentum=0.9, fused=True)
    return torch.optim.Adam(network.parameters(), config.rate, (0.9, 0.99), fused=True)


def paper(config: Paper, inputs: Inputs, out: Path, run: Run) -> None:
    familiarity = learn_familiarity(config, inputs, ["rainy", "clean"], run)
    seed(run)
    pack = Pack(inputs["train"])
    model = place(RaindropPredictor(RaindropSpec(recipe="paper", width=config.width)))
    generator = cast(Generator, model.network)
    discriminator = place(Discriminator(config.width))
    features = feature_map(config.perceptual, 1, config.pretrained)
    pretrained = {config.perceptual: weights_digest(features)} if config.pretrained else {}
    features = place(features).eval().requires_grad_(False)
    for_generator = optimizer_for(generator, config)
    for_discriminator = optimizer_for(discriminator, config)
    few = slice(config.critiqued)

    def step(index: int) -> Losses:
        rainy, clean = pairs(pack, config, run, index)
        with mixed_precision():
            generated = generator.generate(rainy)
            cleaned = generated.scales[-1][few]
            logits, _ = discriminator(cleaned)
        losses = {
            "adversarial": ADVERSARIAL_WEIGHT * F.logsigmoid(-logits).mean(),
            "attention": attention_loss(generated.maps, drop_mask(rainy, clean, config.mask_threshold), config.theta),
            "multiscale": multiscale_loss(generated.scales, clean),
            "perceptual": perceptual_loss(features, cleaned, clean[few]),
        }
        descend(torch.stack(list(losses.values())).sum(), for_generator, clip=0.5)
        last_map = generated.maps[-1][few].detach()
        critique = discriminator_loss(discriminator, clean[few], cleaned.detach(), last_map, config.gamma)
        descend(critique, for_discriminator, clip=1.0)
        return {**losses, "discriminator": critique}

    fit(
        run,
        out,
        steps=config.steps,
        networks=[generator, discriminator],
        optimizers=[for_generator, for_discriminator],
        step=step,
        judge=lambda: model.rgb_psnr(Pack(inputs["val"])),
        metric="rgb psnr",
    )
    model.calibrate(pack, Pack(inputs["val"]))
    model.familiarity = familiarity
    model.save(out, pretrained)
    rainy, clean = pairs(Pack(inputs["val"]), config, run, 0)
    generated = generator.generate(rainy)
    maps = [F.interpolate(attention, scale_factor=ATTENTION_STRIDE) for attention in generated.maps]
    save_sheet(out / "rainy-attention-steps-cleaned-clean.png", [rainy, *maps, generated.scales[-1], clean])
