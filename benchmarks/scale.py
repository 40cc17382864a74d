"""Ingest of 10,000 and 100,000 synthetic crops, then 1% more; and tracing a photo through 100 versions of them."""

import shutil
from dataclasses import replace

import numpy as np
from harness import linewarden, options, save
from PIL import Image

from tasks.intake.data_set import current_samples
from tasks.intake.manifest import encode_manifest
from tasks.promotion.history import History
from tasks.promotion.ledger import Ledger
from tasks.workspace import Workspace

arguments = options(__doc__).parse_args()
work = arguments.work / "scale"


def crops(name, count):
    folder, random = work / name, np.random.default_rng(count)
    for number in range(0 if folder.exists() else count):
        place = folder / ("normal" if number % 4 else "tilted") / f"{name}-{number // 20}"
        place.mkdir(parents=True, exist_ok=True)
        blocks = Image.fromarray(random.integers(0, 256, (12, 12, 3), np.uint8))
        blocks.resize((96, 96), Image.Resampling.NEAREST).save(place / f"{number}.jpg")
    return folder


def timed(*command):
    run = linewarden("-C", site, *command)
    return {"seconds": run.seconds, "peak_mb": run.peak_mb}


results = {}
for count in (10_000, 100_000):
    shutil.rmtree(site := work / "site", ignore_errors=True)
    linewarden("init", site)
    results[f"ingest {count}"] = timed("ingest", "tower", crops(f"crops-{count}", count))
results["ingest 1% more"] = timed("ingest", "tower", crops("more", 1000))

# A hundred retrains would take hours, so one real registration is entered a hundred times, each on its own manifest.
workspace, trained = Workspace.open(site), Workspace.open(arguments.work / "tower-tilt")
samples, ledger = current_samples(workspace, "tower"), Ledger(workspace)
data, model = History.of(workspace)["tower"].data[-1].record, History.of(trained)["tower"].version(1).model
for version in range(1, 101):
    samples[version] = replace(samples[version], withdrawn="benchmark")
    change = data.model_copy(update={"manifest": workspace.store.put(encode_manifest(samples))})
    entry = ledger.append("tower", lambda _, record=change: record)
    registration = model.model_copy(update={"version": version, "data_entry": entry.number})
    ledger.append("tower", lambda _, record=registration: record)
learnt = next(sample for sample in samples if sample.split == "train")
results["lineage --photo"] = timed("lineage", "--photo", work / "crops-100000" / learnt.source)
save(arguments.results, "scale", results)
