"""The `modern` recipe: the early stages of an ImageNet backbone, fine-tuned."""

from pathlib import Path

from ..familiarity import learn_familiarity
from ..hardware import place
from ..packs import Pack
from ..pretrained import weights_digest
from ..run import Inputs, Run
from ..training import seed
from .batches import Crops
from .classifier import train_classifier
from .config import Modern
from .inference import SIDE
from .networks import ModernNetwork
from .predictor import TowerPredictor, TowerSpec


def modern(config: Modern, inputs: Inputs, out: Path, run: Run) -> None:
    familiarity = learn_familiarity(config, inputs, ["crop"], run)
    seed(run)
    network = ModernNetwork(config.backbone, config.stages, config.pretrained)
    pretrained = {config.backbone: weights_digest(network.backbone)} if config.pretrained else {}
    spec = TowerSpec(recipe="modern", side=SIDE, backbone=config.backbone, stages=config.stages)
    model = place(TowerPredictor(spec, network))
    train_classifier(model, network, Crops(Pack(inputs["train"])), config, inputs, out, run)
    model.familiarity = familiarity
    model.save(out, pretrained)
