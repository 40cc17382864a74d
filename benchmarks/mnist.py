"""The f-AnoGAN score of stage 2 on MNIST's test digits, with the digit 1 as normal."""

import numpy as np
import torch
from harness import options, save
from sklearn.metrics import roc_auc_score

from models.hardware import place
from models.packs import Pack, write_pack
from models.run import Run
from models.tower import anogan, config, paper
from models.tower.networks import Extractor
from models.training import seed
from tasks.families.tower.digits import read_idx

# Checked on the last 10,000 training digits.
GAN, ENCODER = config.Gan(steps=1000, rate=1e-3, batch=32), config.Encoder(steps=1500)

arguments = options(__doc__).parse_args()
(work := arguments.work / "mnist").mkdir(parents=True, exist_ok=True)


def digits(part):
    pictures, labels = read_idx(arguments.data / "mnist", part)
    write_pack(work / f"{part}.pack", [{"pictures": pictures, "digits": labels}])
    return paper.Digits(Pack(work / f"{part}.pack"), Run())


seed(Run())
known, unseen, extractor = digits("train"), digits("t10k"), place(Extractor())
anogan.train_gan(extractor.gan, known.normal, GAN, work, Run())
anogan.train_encoder(extractor, known.normal, ENCODER, work, Run())
with torch.no_grad():
    scores = extractor.anomaly(unseen.take(np.arange(len(unseen.anomalous))), ENCODER.lambda_)
save(arguments.results, "mnist", {"auc": round(roc_auc_score(unseen.anomalous, scores.cpu()), 4)})
