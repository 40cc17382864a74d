"""Infrared photos of insulator strings (single I, double I and V), some with a hot end.

The hot end is too small to be found on the scaled photo, so the detector must take its close look.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tasks.operations.survey.landscape import clouds

SIZE = (960, 720)
TYPES = {"I": ((0, 0),), "double I": ((-39, 0), (39, 0)), "V": ((-150, 22), (150, -22))}
"""Each string's offset along the cross-arm in pixels, and its angle."""
IRON = np.array([(0, 0, 12), (40, 0, 130), (160, 10, 150), (235, 90, 20), (255, 200, 20), (255, 255, 245)])
HOT_RADIUS = 14
CLASSES = ("insulator", "hot end")
Corners = tuple[float, float, float, float]


def _steelwork(random: np.random.Generator, draw: ImageDraw.ImageDraw, top: float) -> None:
    warmth = int(random.uniform(95, 130))
    draw.line([0, top, SIZE[0], top], warmth, 18)
    draw.line([0, top - 78, SIZE[0], top - 54], warmth, 12)
    for x in np.arange(random.uniform(-120, 0), SIZE[0], 132):
        draw.line([x, top, x + 66, top - 66, x + 132, top], warmth, 6)
    for _ in range(2):
        draw.line((random.random(4) * (0, SIZE[1], 0, SIZE[1]) + (0, 0, SIZE[0], 0)).tolist(), warmth - 15, 6)


def _string(draw: ImageDraw.ImageDraw, start: np.ndarray, degrees: float, length: float, warmth: float) -> np.ndarray:
    """Draws the discs, and returns their centres."""
    along = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    across = np.array([along[1], -along[0]]) * 27
    discs = start + np.linspace(24, length, int(length / 27))[:, None] * along
    draw.line([*start, *discs[-1]], int(warmth - 15), 12)
    for centre in discs:
        draw.line([*(centre - across), *(centre + across)], int(warmth), 15)
    return discs


def _around(points: np.ndarray, margin: float) -> Corners:
    x0, y0 = points.min(0) - margin
    x1, y1 = points.max(0) + margin
    return max(x0, 0), max(y0, 0), min(x1, SIZE[0]), min(y1, SIZE[1])


def render_photo(random: np.random.Generator, kind: str, hot: bool) -> tuple[Image.Image, list[tuple[int, Corners]]]:
    heat = Image.fromarray((clouds(random, SIZE, (2, 4, 9)) * 85 + random.uniform(0, 15)).astype(np.uint8))
    draw = ImageDraw.Draw(heat)
    top = random.uniform(90, 225)
    _steelwork(random, draw, top)
    middle = random.uniform(255, 705)
    length = random.uniform(315, 420)
    swing = random.uniform(-6, 6)
    strings = [
        _string(draw, np.array([middle + offset, top]), angle + swing, length, random.uniform(135, 170))
        for offset, angle in TYPES[kind]
    ]
    boxes = [(0, _around(np.concatenate(strings), 30))]
    if hot:
        end = strings[random.integers(len(strings))][-1:]
        for radius, warmth in ((HOT_RADIUS, 215), (HOT_RADIUS - 5, 255)):
            draw.ellipse(_around(end, radius), warmth)
        boxes.append((1, _around(end, HOT_RADIUS + 2)))
    values = np.asarray(heat.filter(ImageFilter.GaussianBlur(1.2))) + random.integers(-2, 3, SIZE[::-1])
    palette = np.stack([np.interp(range(256), np.linspace(0, 255, len(IRON)), channel) for channel in IRON.T], 1)
    return Image.fromarray(palette.astype(np.uint8)[values.clip(0, 255)]), boxes


def render_strings(random: np.random.Generator, folder: Path, count: int) -> None:
    """YOLO labels, and a sheet with each photo's string type."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    sheet = ["file,string type"]
    for number in range(count):
        kind = list(TYPES)[number % len(TYPES)]
        name = f"IR_{number:04}"
        photo, boxes = render_photo(random, kind, hot=number % 2 == 0)
        photo.save(folder / "images" / f"{name}.jpg", quality=92)
        rows = []
        for label, (x0, y0, x1, y1) in boxes:
            shares = np.array([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]) / (SIZE * 2)
            rows.append(f"{label} {' '.join(f'{share:.5f}' for share in shares)}\n")
        (folder / "labels" / f"{name}.txt").write_text("".join(rows))
        sheet.append(f"{name}.jpg,{kind}")
    (folder / "labels.csv").write_text("\n".join(sheet) + "\n")
