import math
import os
import signal
from dataclasses import dataclass

import torch

from models import training
from models.hardware import place, to_batch
from models.packs import Pack
from models.saving import Predictor


@dataclass(frozen=True)
class Spec:
    threshold: float = 0.5


@dataclass(frozen=True)
class Answer:
    score: float
    red: bool


def answer(run, spec, pictures):
    scores = [1 / (1 + math.exp(-run(picture[None])[0].item())) for picture in pictures]
    return [Answer(score, score >= spec.threshold) for score in scores]


class TinyPredictor(Predictor):
    Spec = Spec
    answer = staticmethod(answer)

    def __init__(self, spec):
        super().__init__()
        self.spec, self.linear = spec, torch.nn.Linear(3, 1)

    def probe(self, batch):
        return self.linear(batch.mean((2, 3)) - 0.5)[:, 0]


def train(config, inputs, out, run):
    training.seed(run)
    pack, model = Pack(inputs["train"]), place(TinyPredictor(Spec()))
    optimizer = torch.optim.Adam(model.parameters(), config.rate)

    wrong = config.rate < config.wrong_in_trials_below if run.share < 1 else config.rate > config.wrong_in_full_above

    def step(index):
        if os.environ.get("TINY_DIES_AT") == f"{math.ceil(run.share * config.steps)}:{index}":
            os.kill(os.getpid(), signal.SIGKILL)
        chosen = training.draw(run, index, len(pack), 16)
        targets = torch.tensor(pack.stack("red", chosen) != (config.contrary or wrong)).float()
        logits = model.probe(to_batch(pack.stack("picture", chosen)))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets)
        training.descend(loss, optimizer)
        return {"loss": loss}

    training.fit(
        run, out, steps=config.steps, networks=[model], optimizers=[optimizer], step=step, judge=lambda: config.rate
    )
    model.save(out)
