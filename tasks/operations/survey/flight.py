"""An SD card from a short line, with a leaning tower, a hot insulator and a wet lens planted in it."""

import json
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from tasks.families.raindrop.synthetic import with_drops
from tasks.operations.survey.landscape import develop, landscape
from tasks.operations.survey.pairs import SIZE
from tasks.operations.survey.strings import TYPES, render_photo
from tasks.operations.survey.towers import Lattice, draw_tower

TOWERS = 8
LEANING, HOT, WET = 3, 6, 5
"""Which towers have the planted faults."""


def _exif(number: int) -> Image.Exif:
    """An invented line in the middle of the Atlantic, so that it is nobody's."""
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (30, 0, 6 * number), 3: "W", 4: (40, 1, 50 - 0.7 * number**2)}
    return exif


def render_flight(folder: Path, seed: int = 1) -> None:
    """Each tower has a visible photo with a LabelMe box round it, and an infrared one."""
    random = np.random.default_rng(seed)
    card = folder / "DCIM" / "100MEDIA"
    card.mkdir(parents=True, exist_ok=True)
    for number in range(1, TOWERS + 1):
        scene = landscape(random, (2 * SIZE[0], 2 * SIZE[1]))
        degrees = 14 if number == LEANING else 0
        height = 260
        middle = random.uniform(170, 340)
        draw_tower(
            scene, Lattice.drawn(random), (middle - np.sin(np.radians(degrees)) * height / 2, 340), height, degrees
        )
        pixels = np.asarray(develop(random, scene, SIZE))
        visible = Image.fromarray(with_drops(pixels, seed) if number == WET else pixels)
        visible.save(card / f"DJI_{number:04}_W.JPG", quality=95, exif=_exif(number))
        box = {"label": "tower", "shape_type": "rectangle", "points": [[middle / 2 - 75, 30], [middle / 2 + 75, 180]]}
        (card / f"DJI_{number:04}_W.json").write_text(json.dumps({"shapes": [box]}))
        infrared, _ = render_photo(random, list(TYPES)[number % len(TYPES)], hot=number == HOT)
        infrared.save(card / f"DJI_{number:04}_T.JPG", quality=92, exif=_exif(number))
