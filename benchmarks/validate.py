"""`validate` against CleanVision (install it first) on full-size drone JPEGs: shifted copies of one real photo."""

import subprocess
import sys
import time

from harness import linewarden, options, save
from PIL import Image, ImageChops

parser = options(__doc__)
parser.add_argument("--photos", type=int, default=500)
arguments = parser.parse_args()
folder = arguments.work / f"full-size-{arguments.photos}"
if not folder.exists():
    folder.mkdir(parents=True)
    photo = Image.open(arguments.data / "cameras/DJI_0018.JPG")
    for number in range(arguments.photos):
        moved = ImageChops.offset(photo, 397 * number, 211 * number)
        moved.save(folder / f"{number}.jpg", quality=95, subsampling=1, exif=photo.info["exif"])
        (folder / f"{number}.txt").touch()

ours = linewarden("validate", "insulator", folder)
start = time.perf_counter()
theirs = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues()"
subprocess.run([sys.executable, "-c", theirs, folder], check=True, capture_output=True)
seconds = {"linewarden": ours.seconds, "cleanvision": round(time.perf_counter() - start, 2)}
save(arguments.results, "validate", {"counts": ours.value["counts"], "seconds": seconds})
