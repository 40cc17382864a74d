"""The baseline of `predicting.py`, an eager fp32 loop over single photos: FAMILY MODEL PHOTOS OUT."""

import json
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from models.glance import distances

family, (folder, photos, out) = sys.argv[1], map(Path, sys.argv[2:])
model = getattr(import_module(f"models.{family}.predictor"), f"{family.title()}Predictor").load(folder)
model.to(memory_format=torch.contiguous_format)


@torch.inference_mode()
def run(pictures):
    return [output.numpy() for output in model.outputs(torch.tensor(pictures).permute(0, 3, 1, 2).contiguous() / 255)]


(out / "cleaned").mkdir(parents=True)
with (out / "predictions.jsonl").open("w") as lines:
    for path in sorted(photos.iterdir()):
        picture = np.asarray(Image.open(path).convert("RGB"))
        (answer,) = type(model).answer(run, model.spec, [picture])
        line = {"path": path.name, "assessed": distances(model.run, [picture])[0] <= model.familiarity.spec.limit}
        if family == "raindrop":
            Image.fromarray(answer.picture).save(out / "cleaned" / path.name, quality=95, subsampling=0)
        print(json.dumps(line | ({} if family == "raindrop" else asdict(answer))), file=lines)
