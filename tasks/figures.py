"""Plots and contact sheets of score rows, as PNG files."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont, ImageOps

from tasks.family import Family
from tasks.intake.samples import Box, Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tasks.scoring import Row

TRUE, FOUND = "#2ee6a6", "#fff36b"
PREVIEW_SIDE = 640
LINE = 15
SHEET = (3, 4)
CELL = (400, 300)


@contextmanager
def plot(path: Path, title: str, x_label: str = "", y_label: str = "") -> Iterator["Axes"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(5.5, 4.2), dpi=110, layout="tight")
        axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
        yield axes
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)


def preview(image: Image.Image, *layers: tuple[str, Sequence[Box]], width: int | None = None) -> Image.Image:
    """A small copy, with each layer's boxes in its colour. `width` is that of the frame that the boxes are in."""
    small = ImageOps.contain(image, (PREVIEW_SIDE, PREVIEW_SIDE)) if max(image.size) > PREVIEW_SIDE else image.copy()
    draw, scale, font = ImageDraw.Draw(small), small.width / (width or image.width), ImageFont.load_default(13)
    written: list[tuple[float, float]] = []
    for colour, boxes in layers:
        for box in boxes:
            x0, y0, x1, y1 = (corner * scale for corner in box.corners)
            draw.rectangle((x0, y0, x1, y1), outline=colour, width=2)
            x, y = max(min(x1 + 4, small.width - font.getlength(box.label) - 2), 0), min(y0, small.height - LINE)
            while any(abs(x - left) < 8 * LINE and abs(y - top) < LINE for left, top in written):
                y += LINE
            written.append((x, y))
            draw.text((x, y), box.label, colour, font, stroke_width=2, stroke_fill="black")
    return small


def jpeg(image: Image.Image) -> bytes:
    """With no EXIF, so with no position."""
    Image.frombytes("RGB", image.size, image.tobytes()).save(encoded := io.BytesIO(), "JPEG", quality=88)
    return encoded.getvalue()


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)))
    both.paste(left)
    both.paste(right, (left.width, 0))
    return both


def draw_figures(family: Family, rows: "Sequence[Row]", out: Path) -> None:
    values = [row.values for row in rows]
    for curve in family.curves(values):
        name = re.sub(r"\W+", "-", curve.title.lower())
        with plot(out / f"{name}.png", curve.title, curve.x_label, curve.y_label) as axes:
            axes.plot(curve.x, curve.y)
    family.draw_scores(values, out)


def draw_worst(
    family: Family, rows: "Sequence[Row]", samples: Sequence[Sample], folder: Path, previews: dict[str, Path], out: Path
) -> None:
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
