"""The steps that both detectors' recipes take."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch.optim import Optimizer

from ..familiarity import learn_familiarity
from ..hardware import place
from ..packs import Pack
from ..pretrained import weights_digest
from ..run import Inputs, Run
from ..training import Losses, descend, fit, seed, spread
from .batches import Scenes
from .config import Detection
from .packing import whole_photo
from .predictor import InsulatorPredictor
from .spec import InsulatorSpec
from .validation import CURVE_PHOTOS, Seen, ap50_by_class, choose_threshold, mean_ap50


class DetectorTraining:
    """Trains the first look, chooses the thresholds on the validation photos, and saves the model."""

    def __init__(self, spec: InsulatorSpec, config: Detection, inputs: Inputs, out: Path, run: Run) -> None:
        self.config = config
        self.out = out
        # A trial is scored without the faults' thresholds, and is too short to be held to a recall.
        self._target_recall = config.target_recall if run.share == 1 else None
        self.train = Pack(inputs["train"])
        self.val = Pack(inputs["val"])
        self.steps = min(config.steps, math.ceil(config.most_passes * len(self.train) / config.batch))
        self._scenes = Scenes(self.train, reshaped=spec.recipe == "modern" and self.steps < config.steps)
        self.faults = [spec.classes[label] for label in self.train[0]["faults"]]
        seed(run)
        self.model = InsulatorPredictor(replace(spec, side=self._scenes.side, faults=self.faults), config.pretrained)
        part = place(self.model).network.pretrained_part
        self.pretrained = {config.backbone: weights_digest(part)} if config.pretrained else {}
        self._familiarity = learn_familiarity(config, inputs, ["glance"], run)

    def first_look(self, optimizers: Sequence[Optimizer], steps: int, run: Run) -> None:
        """Train the network that sees the whole photo."""

        def step(index: int) -> Losses:
            losses = self.model.network.losses(*self._scenes.batch(run, index, self.config.batch))
            descend(torch.stack(list(losses.values())).sum(), *optimizers, clip=3.0)
            return losses

        def judge() -> float:
            return mean_ap50(self.look(whole=False, most=CURVE_PHOTOS), self.train.classes)

        networks = [self.model]
        fit(run, self.out, steps=steps, networks=networks, optimizers=optimizers, step=step, judge=judge, metric="ap50")

    def look(self, *, whole: bool, most: int | None = None) -> list[Seen]:
        """Run the model on the validation photos. Only a close look needs them `whole`: the first scales them alike."""
        samples = (self.val[index] for index in spread(len(self.val), most or len(self.val)))
        pictures = ((sample, whole_photo(sample) if whole else sample["picture"]) for sample in samples)
        return [Seen(sample, self.model.predict([shown])[0].boxes, shown.shape[:2]) for sample, shown in pictures]

    def ap50(self, seen: Sequence[Seen]) -> dict[str, float]:
        return ap50_by_class(seen, self.train.classes)

    def set_thresholds(self, seen: Sequence[Seen], names: Sequence[str]) -> None:
        classes, target = self.train.classes, self._target_recall
        chosen = {name: choose_threshold(seen, classes, name, name in self.faults, target) for name in names}
        self.model.spec = replace(self.model.spec, thresholds={**self.model.spec.thresholds, **chosen})

    def save(self, seen: Sequence[Seen]) -> None:
        """`seen` is what the finished model finds in the validation photos."""
        self.set_thresholds(seen, self.train.classes)
        self.model.familiarity = self._familiarity
        self.model.save(self.out, self.pretrained)
