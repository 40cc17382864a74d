"""Photos of a line through a dry lens and a wet one."""

from pathlib import Path

import numpy as np
from PIL import Image

from tasks.survey.landscape import develop, landscape
from tasks.survey.towers import Lattice, draw_tower

SIZE = (256, 192)


def with_drops(picture: np.ndarray, seed: int) -> np.ndarray:
    import torch

    from models.hardware import to_batch, to_pictures
    from models.raindrop.drops import render_drops

    torch.manual_seed(seed)
    return to_pictures(render_drops(to_batch(picture[None])[0])[None])[0]


def render_pairs(random: np.random.Generator, folder: Path, count: int) -> None:
    for side in ("rain", "clean"):
        (folder / side).mkdir(parents=True)
    for number in range(count):
        scene = landscape(random, (2 * SIZE[0], 2 * SIZE[1]))
        foot = random.uniform(100, 400), random.uniform(300, 370)
        draw_tower(scene, Lattice.drawn(random), foot, random.uniform(200, 300), 0)
        clean = develop(random, scene, SIZE)
        clean.save(folder / "clean" / f"{number:03}.jpg", quality=95)
        rainy = with_drops(np.asarray(clean), int(random.integers(2**31)))
        Image.fromarray(rainy).save(folder / "rain" / f"{number:03}.jpg", quality=95)
