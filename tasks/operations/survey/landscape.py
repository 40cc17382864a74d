"""Ground and sky as a drone sees them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

GROUNDS = (
    ((52, 84, 38), (120, 150, 70)),
    ((96, 78, 54), (176, 152, 110)),
    ((30, 58, 34), (84, 118, 62)),
    ((132, 124, 74), (196, 184, 120)),
    ((88, 92, 84), (150, 150, 138)),
)


def clouds(random: np.random.Generator, size: tuple[int, int], cells: tuple[int, ...] = (3, 9, 27, 81)) -> np.ndarray:
    """Smooth noise in about [0, 1], with detail at each number of cells."""
    layers = [
        np.asarray(Image.fromarray(random.random((n, n), np.float32)).resize(size, Image.Resampling.BICUBIC))
        for n in cells
    ]
    return ((np.mean(layers, 0) - 0.5) * 2 + 0.5).clip(0, 1)


def _tinted(shades: np.ndarray, dark: tuple[int, ...], light: tuple[int, ...]) -> Image.Image:
    return Image.fromarray((np.array(dark) + shades[..., None] * np.subtract(light, dark)).astype(np.uint8))


def landscape(random: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """Fields, a track and trees, under a strip of sky."""
    width, height = size
    scene = _tinted(clouds(random, size), *GROUNDS[random.integers(len(GROUNDS))])
    for _ in range(3):
        field = Image.new("L", size)
        centre = random.random(2) * size
        corners = centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * random.uniform(0.1, 0.4, (4, 2)) * size
        ImageDraw.Draw(field).polygon(corners.ravel().tolist(), 255)
        crop = _tinted(clouds(random, size), *GROUNDS[random.integers(len(GROUNDS))])
        scene.paste(crop, mask=field.filter(ImageFilter.GaussianBlur(1.5)))
    draw = ImageDraw.Draw(scene)
    track = np.column_stack(
        [np.linspace(0, width, 6), random.uniform(0.4, 1) * height + random.normal(0, 9, 6).cumsum()]
    )
    draw.line(track.ravel().tolist(), (168, 158, 136), max(width // 50, 2), "curve")
    for x, y, radius, shade in random.random((25, 4)) * (width, height, width / 45, 30):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), (24 + int(shade), 52 + int(shade), 26))
    horizon = int(height * random.uniform(0, 0.35)) + 1
    scene.paste(_tinted(clouds(random, (width, horizon), (2, 5)), (140, 175, 220), (232, 236, 242)))
    return scene


def develop(random: np.random.Generator, scene: Image.Image, size: tuple[int, int]) -> Image.Image:
    """The scene through a camera: smaller, with its own exposure and noise."""
    pixels = np.asarray(scene.resize(size, Image.Resampling.LANCZOS)) * random.uniform(0.8, 1.15)
    return Image.fromarray((pixels + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8))
