"""Figures of a model's scores for MLflow: its curves, and a sheet of the photos that it did worst on."""

import re
from collections.abc import Sequence
from pathlib import Path

from PIL import ImageDraw, ImageOps

from tasks.domain.drawing import plot, preview
from tasks.domain.photos import Image
from tasks.domain.samples import Sample
from tasks.evaluation.scoring import Row
from tasks.family import Family

SHEET = (3, 4)
CELL = (400, 300)


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)))
    both.paste(left)
    both.paste(right, (left.width, 0))
    return both


def draw_figures(family: Family, rows: Sequence[Row], out: Path) -> None:
    """Write the family's curves and further figures of these rows into the folder `out`."""
    values = [row.values for row in rows]
    for curve in family.curves(values):
        name = re.sub(r"\W+", "-", curve.title.lower())
        with plot(out / f"{name}.png", curve.title, curve.x_label, curve.y_label) as axes:
            axes.plot(curve.x, curve.y)
    family.draw_scores(values, out)


def draw_worst(
    family: Family, rows: Sequence[Row], samples: Sequence[Sample], folder: Path, previews: dict[str, Path], out: Path
) -> None:
    """Write to `out` a sheet of the twelve rows with the highest loss. The samples' photos lie in `folder`."""
    by_photo = {sample.sha256: sample for sample in samples}
    sheet = Image.new("RGB", (SHEET[1] * CELL[0], SHEET[0] * (CELL[1] + 24)), "white")
    for place, row in enumerate(sorted(rows, key=lambda row: -row.loss)[: SHEET[0] * SHEET[1]]):
        x, y = place % SHEET[1] * CELL[0], place // SHEET[1] * (CELL[1] + 24)
        picture = family.picture(by_photo[row.photo], folder, row.values, previews[row.photo])
        if family.changes_photos:
            picture = side_by_side(preview(by_photo[row.photo].photo(folder).image), picture)
        sheet.paste(ImageOps.contain(picture, (CELL[0] - 6, CELL[1])), (x, y))
        ImageDraw.Draw(sheet).text((x, y + CELL[1] + 2), family.caption(row.values), "black", font_size=14)
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(out, compress_level=1)
