"""Infrared photos of insulator strings (single I, double I and V), some with a hot end."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tasks.operations.survey.landscape import clouds

SIZE = (320, 240)
TYPES = {"I": ((0, 0),), "double I": ((-13, 0), (13, 0)), "V": ((-60, 27), (60, -27))}
"""Each string's offset along the cross-arm in pixels, and its angle."""
IRON = np.array([(0, 0, 12), (40, 0, 130), (160, 10, 150), (235, 90, 20), (255, 200, 20), (255, 255, 245)])
CLASSES = ("insulator", "hot end")
Corners = tuple[float, float, float, float]


def _steelwork(random: np.random.Generator, draw: ImageDraw.ImageDraw, top: float) -> None:
    warmth = int(random.uniform(95, 130))
    draw.line([0, top, SIZE[0], top], warmth, 6)
    draw.line([0, top - 26, SIZE[0], top - 18], warmth, 4)
    for x in np.arange(random.uniform(-40, 0), SIZE[0], 44):
        draw.line([x, top, x + 22, top - 22, x + 44, top], warmth, 2)
    for _ in range(2):
        draw.line((random.random(4) * (0, SIZE[1], 0, SIZE[1]) + (0, 0, SIZE[0], 0)).tolist(), warmth - 15, 2)


def _string(draw: ImageDraw.ImageDraw, start: np.ndarray, degrees: float, length: float, warmth: float) -> np.ndarray:
    """Draws the discs, and returns their centres."""
    along = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    across = np.array([along[1], -along[0]]) * 9
    discs = start + np.linspace(8, length, int(length / 9))[:, None] * along
    draw.line([*start, *discs[-1]], int(warmth - 15), 4)
    for centre in discs:
        draw.line([*(centre - across), *(centre + across)], int(warmth), 5)
    return discs


def _around(points: np.ndarray, margin: float) -> Corners:
    x0, y0 = points.min(0) - margin
    x1, y1 = points.max(0) + margin
    return max(x0, 0), max(y0, 0), min(x1, SIZE[0]), min(y1, SIZE[1])


def render_photo(random: np.random.Generator, kind: str, hot: bool) -> tuple[Image.Image, list[tuple[int, Corners]]]:
    heat = Image.fromarray((clouds(random, SIZE, (2, 4, 9)) * 85 + random.uniform(0, 15)).astype(np.uint8))
    draw = ImageDraw.Draw(heat)
    top = random.uniform(30, 75)
    _steelwork(random, draw, top)
    middle = random.uniform(85, 235)
    length = random.uniform(105, 140)
    swing = random.uniform(-6, 6)
    strings = [
        _string(draw, np.array([middle + offset, top]), angle + swing, length, random.uniform(135, 170))
        for offset, angle in TYPES[kind]
    ]
    boxes = [(0, _around(np.concatenate(strings), 10))]
    if hot:
        end = strings[random.integers(len(strings))][-2:]
        for radius, warmth in ((13, 205), (9, 255)):
            draw.ellipse(_around(end, radius - 2), warmth)
        boxes.append((1, _around(end, 13)))
    values = np.asarray(heat.filter(ImageFilter.GaussianBlur(0.9))) + random.normal(0, 2, SIZE[::-1])
    colours = [np.interp(values, np.linspace(0, 255, len(IRON)), channel) for channel in IRON.T]
    return Image.fromarray(np.stack(colours, 2).astype(np.uint8)), boxes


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
