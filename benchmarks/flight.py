"""What `inspect` reports of the real faults in `insulator-faults/test`, and of photos with no line in them.

It scores each version that `accuracy.py insulator-faults` registered. A version that fails its gates cannot be
champion, so the photos go through the function that `inspect` calls, and not through the command.
"""

import time
from collections import Counter

from harness import ingested, options, save

from models.insulator.matching import FAULT_IOU
from tasks.datasets.versions import current_samples
from tasks.families.insulator.scores import match_boxes
from tasks.formats.manifest import in_split
from tasks.inference.loading import version_files
from tasks.inference.shards import PhotoFile
from tasks.inspection.champions import Champion
from tasks.inspection.flight import inspect_shard
from tasks.ledger.history import History
from tasks.settings.models import model_named

FAULTS = ["broken", "flashover"]
MODEL = model_named("insulator")
arguments = options(__doc__).parse_args()
site = ingested(arguments, "insulator-faults")
test = in_split(current_samples(site, MODEL.name), "test")


def inspected(version, paths):
    photos = [PhotoFile(path.name, path.read_bytes(), []) for path in paths]
    champions = {MODEL.name: Champion(MODEL, version.record, FAULTS)}
    names, files = [photo.name for photo in photos], version_files(site.store, version)
    return inspect_shard(champions, version.record.model_sha256, photos, names, files, arguments.work / "flight")


def count(version):
    counts = Counter()
    for sample, result in zip(test, inspected(version, [s.path(site.data(MODEL.name)) for s in test]), strict=True):
        true = [box for box in sample.boxes if box.label in FAULTS]
        reported = [fault for _, fault in result.faults]
        counts.update(
            faults=len(true),
            reported=len(reported),
            right=int((match_boxes(true, reported, [], [FAULT_IOU]) >= 0).sum()),
            faulty_photos=int(bool(true)),
            faulty_called_clear=int(bool(true) and result.outcome == "clear"),
            declined=int(result.outcome == "not assessed"),
        )
    return counts


results = {}
for number, version in History.of(site)[MODEL.name].versions.items():
    start = time.perf_counter()
    counts = count(version)
    seconds = time.perf_counter() - start
    no_line = inspected(version, sorted((arguments.data / "no-line").iterdir()))
    results[f"version {number}, {version.record.recipe}"] = {
        "recall": round(counts["right"] / counts["faults"], 3),
        "precision": round(counts["right"] / max(counts["reported"], 1), 3),
        "photos": len(test),
        **counts,
        "no_line_photos": len(no_line),
        "no_line_verdicts": sum(result.outcome != "not assessed" for result in no_line),
        "seconds_a_photo": round(seconds / len(test), 2),
    }
save(arguments.results, "flight", results)
