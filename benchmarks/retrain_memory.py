"""Peak memory of a `cpu` retrain of both recipes, on each public set and on ten times as much.

Memory does not grow with the steps, so only a few are run. The larger sets add synthetic copies of the training
photos, each shifted and recoloured. Their boxes do not move with them, which matters nothing to memory.
"""

import json
import shutil

import numpy as np
from harness import SETS, ingested, linewarden, options, save
from PIL import Image

from tasks.datasets.versions import current_samples
from tasks.families import family_named

arguments = options(__doc__).parse_args()
work = arguments.work / "retrain-memory"


def deliver_copies(site, family, folder, times):
    """Each copy has its labels, in a form that its family reads."""
    samples = [sample for sample in current_samples(site, family) if sample.split in ("train", "val")]
    everything, random = len(current_samples(site, family)), np.random.default_rng(0)
    for number in range(everything * times):
        sample = samples[number % len(samples)]
        places = ["rain", "clean"] if sample.partner else [f"{sample.label or 'photos'}/copy-{number // 20}"]
        shift, gains = random.random(2), random.uniform(0.8, 1, 3)
        for place, sha256 in zip(places, sample.files, strict=True):
            pixels = sample.photo(site.data(family), sha256).pixels
            moved = np.roll(pixels, (shift * (sample.height, sample.width)).astype(int), (0, 1)) * gains
            (folder / place).mkdir(parents=True, exist_ok=True)
            Image.fromarray(moved.astype(np.uint8)).save(folder / place / f"{number}.jpg", quality=92)
        if sample.boxes:
            shapes = [{"label": b.label, "shape_type": "rectangle", "points": [b[1:3], b[3:]]} for b in sample.boxes]
            labels = {
                "shapes": shapes,
                "imagePath": f"{number}.jpg",
                "imageWidth": sample.width,
                "imageHeight": sample.height,
            }
            (folder / places[0] / f"{number}.json").write_text(json.dumps(labels))


results = {}
for data in ("tower-tilt", "raindrop", "cplid"):
    family = SETS[data][0]
    shutil.rmtree(work, ignore_errors=True)
    site = shutil.copytree((source := ingested(arguments, data)).root, work / "site")
    lengths = [
        f"--set={family}.{name}.{key}=10"
        for name, stage in family_named(family).stages.items()
        for key in vars(stage.config())
        if key in ("steps", "gan_steps", "encoder_steps")
    ]
    for size in ("once", "ten times"):
        if size == "ten times":
            deliver_copies(source, family, work / "copies", 9)
            linewarden("-C", site, "ingest", family, work / "copies", "--split", "train")
        run = linewarden("-C", site, "retrain", family, "--trials", 0, *lengths, accept=(0, 4))
        results[f"{data}, {size}"] = run.cost | {"photos": linewarden("-C", site, "status").value[family]["photos"]}
save(arguments.results, "retrain-memory", results)
