"""`predict` with each `modern` network, from the command's start to its results, in turn with an eager loop."""

import json
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from harness import SETS, ingested, linewarden, options, save, timed
from PIL import Image

from tasks.ledger.history import History

FOLDERS = {
    "tower-tilt": ("test/*/*/*.jpg", (100, 5000)),
    "raindrop": ("test/data/*", (10, 200)),
    "cplid": ("**/*.jpg", (20, 600)),
}
arguments = options(__doc__).parse_args()
work = arguments.work / "predicting"


def scores(out):
    """Of the towers, or of the reported boxes; or the cleaned pixels, from 0 to 1."""
    lines = sorted(map(json.loads, (out / "predictions.jsonl").read_text().splitlines()), key=lambda line: line["path"])
    found = [
        thing["score"]
        for line in lines
        for thing in line.get("boxes", [line])
        if thing.get("reported", "score" in thing)
    ]
    return np.array(found or [np.asarray(Image.open(out / "cleaned" / line["path"])) / 255 for line in lines[:1]])


results = {}
for data, (pattern, counts) in FOLDERS.items():
    site, family = ingested(arguments, data), SETS[data][0]
    # Speed depends on the network and not on how long it learnt.
    short = "--recipe", "modern", "--set", f"{family}.modern.steps=150"
    short += ("--set", "insulator.modern.close_look=false") * (family == "insulator")
    number = linewarden("-C", site.root, "retrain", family, *short, accept=(0, 4)).value["models"][0]["version"]
    model = site.store.model(History.of(site)[family].version(number).record.model_sha256)
    for count in counts:
        shutil.rmtree(work, ignore_errors=True)
        (work / "photos").mkdir(parents=True)
        for index, photo in enumerate(islice(cycle(sorted((arguments.data / data).glob(pattern))), count)):
            shutil.copyfile(photo, work / "photos" / f"{index}{photo.suffix}")
        ours = linewarden(
            "-C", site.root, "predict", family, work / "photos", "--out", work / "ours", "--version", number
        )
        script = Path(__file__).with_name("tutorial_predicting.py")
        theirs = timed([sys.executable, script, family, model, work / "photos", work / "theirs"])
        results[f"{family}, {count} photos"] = {
            "linewarden": ours.cost,
            "tutorial": theirs.cost,
            "ratio": round(theirs.seconds / ours.seconds, 2),
            "largest_difference": float(f"{np.abs(scores(work / 'ours') - scores(work / 'theirs')).max():.2g}"),
        }
save(arguments.results, "predicting", results)
