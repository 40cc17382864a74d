"""The tower paper's experiments: f-AnoGAN on MNIST, and the four-row ablation. Run `accuracy.py tower-tilt` first."""

import numpy as np
import torch
from harness import options, save, train
from sklearn.metrics import roc_auc_score

from models.hardware import place, to_batch
from models.packs import Pack, write_pack
from models.run import Run
from models.saving import load_weights
from models.tower import anogan, config, paper
from models.tower.answers import THUMBNAIL_SIDE, square
from models.tower.networks import Extractor, shrink
from models.tower.predictor import TowerPredictor
from models.training import seed
from tasks.families.tower_digits import read_idx
from tasks.intake.photos import decode

arguments = options(__doc__).parse_args()
stages, work = arguments.work / "tower-tilt/stages/tower", arguments.work / "tower-paper"
work.mkdir(parents=True, exist_ok=True)


def digits(part):
    pictures, labels = read_idx(arguments.data / "mnist", part)
    write_pack(work / f"{part}.pack", [{"pictures": pictures, "digits": labels}])
    return paper.Digits(Pack(work / f"{part}.pack"), Run())


def anomaly_auc(extractor, batch, truth):
    with torch.no_grad():
        return round(roc_auc_score(truth, extractor.anomaly(batch, config.Encoder().lambda_).cpu()), 4)


seed(Run())
ones, unseen, extractor = digits("train"), digits("t10k"), place(Extractor())
anogan.train_gan(extractor.gan, ones.normal, config.Gan(), work, Run())
anogan.train_encoder(extractor, ones.normal, config.Encoder(), work, Run())
mnist = anomaly_auc(extractor, unseen.take(np.arange(len(unseen.anomalous))), unseen.anomalous)

files = sorted((arguments.data / "tower-tilt/test").rglob("*.jpg"))
crops, truth = [decode(file).pixels for file in files], ["tilted" in file.parts for file in files]
batch = shrink(to_batch(np.stack([square(crop, THUMBNAIL_SIDE) for crop in crops])))
packs, ablation = {"train": stages / "train.pack", "val": stages / "val.pack"}, {}
gan = train(paper.gan, config.Gan(), work / "gan", **packs)
for row, excited in (("f-AnoGAN", False), ("+ SE", True)):
    encoder = train(paper.encoder, config.Encoder(squeeze_excitation=excited), work / "encoder", gan=gan, **packs)
    ablation[row] = anomaly_auc(load_weights(Extractor(excited), encoder), batch, truth)
for row, start in (("+ classifier", {}), ("+ transfer", {"transfer": stages / "transfer"})):
    model = train(paper.finetune, config.Finetune(), work / "finetune", encoder=encoder, **packs, **start)
    ablation[row] = round(roc_auc_score(truth, [v.score for v in TowerPredictor.load(model).predict(crops)]), 4)
save(arguments.results, "tower-paper", {"mnist_auc": mnist, "ablation_auc": ablation})
