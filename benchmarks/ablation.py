"""The tower paper's four-row ablation. Run `accuracy.py tower-tilt` first."""

import numpy as np
import torch
from harness import options, save, train
from sklearn.metrics import roc_auc_score
from untrained import untrained_classifier

from models.hardware import to_batch
from models.saving import load_weights
from models.tower import config, paper
from models.tower.inference import THUMBNAIL_SIDE, square
from models.tower.networks import Extractor, shrink
from models.tower.predictor import TowerPredictor
from tasks.domain.photos import decode

arguments = options(__doc__).parse_args()
stages, work = arguments.work / "tower-tilt/stages/tower", arguments.work / "ablation"


def anomaly_auc(extractor, batch, truth):
    with torch.no_grad():
        return round(roc_auc_score(truth, extractor.anomaly(batch, config.Encoder().lambda_).cpu()), 4)


files = sorted((arguments.data / "tower-tilt/test").rglob("*.jpg"))
crops, truth = [decode(file).pixels for file in files], ["tilted" in file.parts for file in files]
batch = shrink(to_batch(np.stack([square(crop, THUMBNAIL_SIDE) for crop in crops])))
packs, ablation = {"train": stages / "train.pack", "val": stages / "val.pack"}, {}
gan = train(paper.gan, config.Gan(), work / "gan", **packs)
for row, excited in (("f-AnoGAN", False), ("+ SE", True)):
    encoder = train(paper.encoder, config.Encoder(squeeze_excitation=excited), work / "encoder", gan=gan, **packs)
    ablation[row] = anomaly_auc(load_weights(Extractor(excited), encoder), batch, truth)
untrained = untrained_classifier(work / "untrained")
for row, start in (("+ classifier", untrained), ("+ transfer", stages / "transfer")):
    model = train(paper.finetune, config.Finetune(), work / "finetune", encoder=encoder, transfer=start, **packs)
    ablation[row] = round(roc_auc_score(truth, [v.score for v in TowerPredictor.load(model).predict(crops)]), 4)
save(arguments.results, "ablation", {"auc": ablation})
