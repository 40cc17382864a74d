"""The rates that size a fleet: full-size drone photos through the three `cpu` networks. Run `predicting.py` first."""

import time

from harness import ingested, options, save

from tasks.inspection.flight import inspect_shard
from tasks.prediction.live import live_files
from tasks.prediction.shards import Shot
from tasks.promotion.history import History

PHOTOS = 12
arguments = options(__doc__).parse_args()
content, models, files = (arguments.data / "cameras/DJI_0018.JPG").read_bytes(), {}, {}
for family, data in (("tower", "tower-tilt"), ("raindrop", "raindrop"), ("insulator", "cplid")):
    site = ingested(arguments, data)
    version = list(History.of(site)[family].versions.values())[-1]
    models[family], files = version.model, files | live_files(site.store, version)

shots, start = [Shot(f"{number}.jpg", content, []) for number in range(PHOTOS)], time.perf_counter()
results = inspect_shard(
    models, ["defect"], "fleet", shots, [shot.name for shot in shots], files, arguments.work / "fleet"
)
seconds = (time.perf_counter() - start) / PHOTOS
outcomes = {family: found.outcome for family, found in results[0].families.items()}
save(
    arguments.results,
    "fleet",
    {"photo_bytes": len(content), "seconds_a_photo": round(seconds, 2), "outcomes": outcomes},
)
