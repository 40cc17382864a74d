"""The four stages of the `paper` recipe: gan, encoder, transfer and finetune."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from ..familiarity import learn_familiarity
from ..folders import WEIGHTS
from ..hardware import device, place, to_batch
from ..packs import Pack
from ..run import Inputs, Run
from ..saving import load_weights, save_weights
from ..sheets import save_sheet
from ..training import Losses, descend, draw, fit, seed
from .anogan import Normals, noise, train_encoder, train_gan
from .batches import Crops, vary
from .classifier import train_classifier
from .config import DIGITS, Encoder, Finetune, Gan, Transfer
from .inference import THUMBNAIL_SIDE
from .networks import Adversaries, Extractor, PaperNetwork, residual_classifier, shrink
from .predictor import TowerPredictor, TowerSpec

SHEET_COLUMNS = 12
NORMAL_DIGIT = 1


def normal_crops(inputs: Inputs, run: Run) -> Normals:
    crops = Crops(Pack(inputs["train"]), "thumbnail")
    return lambda step, count: shrink(vary(crops.normal(run, step, count)))


def gan(config: Gan, inputs: Inputs, out: Path, run: Run) -> None:
    seed(run)
    adversaries = place(Adversaries())
    normals = normal_crops(inputs, run)
    train_gan(adversaries, normals, config, out, run)
    save_weights(adversaries, out)
    rows = [normals(0, SHEET_COLUMNS), *adversaries.generator(noise(3 * SHEET_COLUMNS)).chunk(3)]
    save_sheet(out / "real-then-generated.png", [(row + 1) / 2 for row in rows], zoom=3)


def encoder(config: Encoder, inputs: Inputs, out: Path, run: Run) -> None:
    seed(run)
    extractor = place(Extractor(config.squeeze_excitation))
    normals = normal_crops(inputs, run)
    load_weights(extractor.gan, inputs["gan"])
    train_encoder(extractor, normals, config, out, run)
    save_weights(extractor, out)
    real = normals(0, SHEET_COLUMNS)
    save_sheet(out / "real-then-rebuilt.png", [(real + 1) / 2, (extractor.rebuild(real) + 1) / 2], zoom=3)


class Digits:
    """MNIST as an anomaly task: the digit 1 is normal."""

    def __init__(self, pack: Pack, run: Run) -> None:
        self._pictures = pack[0]["pictures"]
        self._run = run
        self.anomalous = pack[0]["digits"] != NORMAL_DIGIT
        self._ones = np.flatnonzero(~self.anomalous)
        self._others = np.flatnonzero(self.anomalous)

    def take(self, samples: np.ndarray) -> Tensor:
        return to_batch(self._pictures[samples, :, :, None].repeat(3, axis=3)) * 2 - 1

    def normal(self, step: int, count: int) -> Tensor:
        return self.take(self._ones[draw(self._run, step, len(self._ones), count)])

    def other(self, step: int, count: int) -> Tensor:
        return self.take(self._others[draw(self._run, step, len(self._others), count)])


def transfer(config: Transfer, inputs: Inputs, out: Path, run: Run) -> None:
    """λ and α keep their published values here, so the stage is shared by all retrains and trials."""
    seed(run)
    digits = Digits(Pack(inputs["digits"] / DIGITS), run)
    extractor = place(Extractor())
    classifier = place(residual_classifier())
    total = config.gan_steps + config.encoder_steps + config.steps
    train_gan(extractor.gan, digits.normal, Gan(steps=config.gan_steps), out, run.part("gan", 0, total))
    encoder_run = run.part("encoder", config.gan_steps, total)
    train_encoder(extractor, digits.normal, Encoder(steps=config.encoder_steps), out, encoder_run)

    optimizer = torch.optim.AdamW(classifier.parameters(), config.rate, fused=True)
    half = config.batch // 2
    labels = (torch.arange(2 * half, device=device()) >= half).float()

    def step(index: int) -> Losses:
        with torch.no_grad():
            difference = extractor(torch.cat([digits.normal(index, half), digits.other(index, half)]))
        loss = F.binary_cross_entropy_with_logits(classifier(difference), labels)
        descend(loss, optimizer)
        return {"cross_entropy": loss}

    classifier_run = run.part("classifier", total - config.steps, total)
    fit(classifier_run, out, steps=config.steps, networks=[classifier], optimizers=[optimizer], step=step)
    save_weights(classifier, out)


def finetune(config: Finetune, inputs: Inputs, out: Path, run: Run) -> None:
    familiarity = learn_familiarity(config, inputs, ["crop"], run)
    seed(run)
    squeeze_excitation = any("excite" in name for name in load_file(inputs["encoder"] / WEIGHTS))
    network = place(PaperNetwork(squeeze_excitation))
    load_weights(network.extractor, inputs["encoder"])
    load_weights(network.classifier, inputs["transfer"])
    spec = TowerSpec(recipe="paper", side=THUMBNAIL_SIDE, squeeze_excitation=squeeze_excitation)
    model = TowerPredictor(spec, network)
    train_classifier(model, network.classifier, Crops(Pack(inputs["train"]), "thumbnail"), config, inputs, out, run)
    model.familiarity = familiarity
    model.save(out)
