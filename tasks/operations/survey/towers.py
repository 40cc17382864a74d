"""Lattice towers, some leaning."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tasks.operations.survey.landscape import develop, landscape

Point = tuple[float, float]
CROP = 128
PHOTOS_A_TOWER = 4


@dataclass(frozen=True)
class Lattice:
    """In units of the tower's height, with its foot at the origin."""

    base: float
    arms: int
    reach: float
    steel: int

    @classmethod
    def drawn(cls, random: np.random.Generator) -> Lattice:
        steel = random.integers(205, 245)
        return cls(random.uniform(0.1, 0.16), int(random.integers(2, 4)), random.uniform(0.15, 0.24), int(steel))

    def _half_width(self, height: float) -> float:
        return float(np.interp(height, [0, 0.6, 0.92, 1], [self.base, 0.035, 0.025, 0]))

    def bars(self) -> Iterator[tuple[Point, Point, int]]:
        """Each bar's ends and thickness."""
        for side in (-1, 1):
            for low, high in pairwise((0, 0.18, 0.34, 0.48, 0.6, 0.7, 0.8, 0.92, 1)):
                foot = (side * self._half_width(low), low)
                top = (side * self._half_width(high), high)
                yield from ((foot, top, 6), (foot, (-top[0], high), 3), (top, (0, high), 3))
            for height in np.linspace(0.88, 0.62, self.arms):
                tip = side * self.reach, height
                yield from ((tip, (0, height), 4), (tip, (0, height + 0.06), 3), (tip, (tip[0], height - 0.05), 2))


def draw_tower(scene: Image.Image, tower: Lattice, foot: Point, height: float, degrees: float) -> None:
    draw = ImageDraw.Draw(scene)
    turn = np.radians(degrees)
    to_scene = np.array([[np.cos(turn), np.sin(turn)], [np.sin(turn), -np.cos(turn)]]) * height
    for start, end, thickness in tower.bars():
        ends = np.array([start, end]) @ to_scene + foot
        draw.line(ends.ravel().tolist(), (tower.steel, tower.steel, tower.steel + 6), thickness)
    for side in (-1, 1):
        x, y = np.array([side * tower.reach, 0.83]) @ to_scene + foot
        draw.line([x, y, x + side * height, y + height * 0.2], (70, 70, 74), 1)


def render_towers(random: np.random.Generator, folder: Path, count: int) -> None:
    """Class folders of crops, with a subfolder for each tower."""
    for number in range(count):
        tower = Lattice.drawn(random)
        leaning = number % 3 == 0
        place = folder / ("leaning" if leaning else "normal") / f"tower-{number:03}"
        place.mkdir(parents=True)
        for photo in range(PHOTOS_A_TOWER):
            degrees = random.uniform(7, 20) * random.choice([-1, 1]) if leaning else random.uniform(-2, 2)
            scene = landscape(random, (2 * CROP, 2 * CROP))
            height = 2 * CROP * random.uniform(0.8, 0.92)
            foot = CROP - np.sin(np.radians(degrees)) * height / 2 + random.normal(0, 8), CROP + height / 2
            draw_tower(scene, tower, foot, height, degrees)
            develop(random, scene, (CROP, CROP)).save(place / f"DJI_{photo + 1:04}.JPG", quality=92)
