"""Peak memory of cleaning a 20-megapixel photo, and of inspecting flights of two sizes. Run `commands.py` first."""

import os
import shutil

from harness import linewarden, options, save
from PIL import Image

parser = options(__doc__)
parser.add_argument("--photos", type=int, nargs="+", default=[200, 2000])
arguments = parser.parse_args()
shutil.rmtree(work := arguments.work / "memory", ignore_errors=True)
site = shutil.copytree(arguments.work / "demo", work / "site")
photo = Image.open(arguments.data / "cameras/DJI_0018.JPG")
photo.resize((5472, 3648)).save(work / "large.jpg", exif=photo.info["exif"])
shutil.copyfile(photo.filename, work / "one.jpg")

runs = {}
for count in arguments.photos:
    (flight := work / f"flight-{count}").mkdir()
    for number in range(count):
        os.link(work / "one.jpg", flight / f"{number}.jpg")
    runs[f"inspect {count}"] = linewarden("-C", site, "inspect", flight, "--out", work / f"found-{count}")

# The demo's restorer is narrow. This one has the width of the `cpu` preset.
narrow = "--recipe", "modern", "--preset", "smoke", "--set", "raindrop.modern.width=32"
version = linewarden("-C", site, "retrain", "raindrop", *narrow, accept=(0, 4)).value["models"][0]["version"]
runs["clean 20 MP"] = linewarden(
    "-C", site, "predict", "raindrop", work / "large.jpg", "--out", work, "--version", version
)
save(arguments.results, "memory", {name: run.cost for name, run in runs.items()})
