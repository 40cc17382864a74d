"""Photos and label files for tests, drawn from a seed."""

import json

import numpy as np
from PIL import ExifTags, Image

from tasks.operations.survey.landscape import landscape


def scene(seed=0, size=(160, 120)):
    return landscape(np.random.default_rng(seed), size)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (scene() if image is None else image).save(path, **options)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def exif(orientation=1, position=None, taken=None):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Make: "DJI", ExifTags.Base.Model: "FC6310"})
    if position:
        north, east = position
        sides = "N" if north >= 0 else "S", "E" if east >= 0 else "W"
        tags[ExifTags.IFD.GPSInfo] = {1: sides[0], 2: (abs(north), 0, 0), 3: sides[1], 4: (abs(east), 0, 0)}
    if taken:
        tags[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken}
    return tags.tobytes()


def voc(*boxes, size=(160, 120)):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        "</bndbox></object>"
        for label, x0, y0, x1, y1 in boxes
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def patches(folder, count=20, seed=0):
    """A delivery for the tiny family: so many red and blue patches of noise."""
    random = np.random.default_rng(seed)
    for label, channel in (("red", 0), ("blue", 2)):
        for number in range(count):
            pixels = random.integers(0, 160, (24, 24, 3), np.uint8)
            pixels[..., channel] += 90
            save(folder / label / f"{number}.png", Image.fromarray(pixels))
    return folder
