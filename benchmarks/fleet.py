"""The rates that size a fleet: full-size drone photos through the three `cpu` networks. Run `predicting.py` first."""

import time

from harness import ingested, options, save

from tasks.inference.loading import version_files
from tasks.inference.shards import PhotoFile
from tasks.inspection.champions import Champion
from tasks.inspection.flight import inspect_shard
from tasks.ledger.history import History
from tasks.settings.models import model_named

PHOTOS = 12
arguments = options(__doc__).parse_args()
content, models, files = (arguments.data / "cameras/DJI_0018.JPG").read_bytes(), {}, {}
for family, data in (("raindrop", "raindrop"), ("insulator", "cplid"), ("tower", "tower-tilt")):
    site = ingested(arguments, data)
    version = list(History.of(site)[family].versions.values())[-1]
    models[family] = Champion(model_named(family), version.record, ["defect"] * (family == "insulator"))
    files |= version_files(site.store, version)

photos, start = [PhotoFile(f"{number}.jpg", content, []) for number in range(PHOTOS)], time.perf_counter()
results = inspect_shard(models, "fleet", photos, [photo.name for photo in photos], files, arguments.work / "fleet")
seconds = (time.perf_counter() - start) / PHOTOS
outcomes = {family: found.outcome for family, found in results[0].families.items()}
save(
    arguments.results,
    "fleet",
    {"photo_bytes": len(content), "seconds_a_photo": round(seconds, 2), "outcomes": outcomes},
)
