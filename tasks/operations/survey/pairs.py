"""Photos of a line through a dry lens and a wet one."""

from pathlib import Path

import numpy as np
from PIL import Image

from tasks.families.raindrop.synthetic import with_drops
from tasks.operations.survey.landscape import develop, landscape
from tasks.operations.survey.towers import Lattice, draw_tower

SIZE = (256, 192)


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
