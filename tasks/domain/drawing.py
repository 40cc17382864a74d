"""Plots, and previews of photos with their boxes."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont, ImageOps

from tasks.domain.samples import Box

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRUE, FOUND = "#2ee6a6", "#fff36b"
PREVIEW_SIDE = 640
LINE = 15


@contextmanager
def plot(path: Path, title: str, x_label: str = "", y_label: str = "") -> Iterator[Axes]:
    """Yield Matplotlib axes, and save them to `path` when the block ends."""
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
    """Return a small copy with each layer's boxes in its colour. `width` is that of the frame that the boxes are in."""
    small = ImageOps.contain(image, (PREVIEW_SIDE, PREVIEW_SIDE)) if max(image.size) > PREVIEW_SIDE else image.copy()
    draw = ImageDraw.Draw(small)
    scale = small.width / (width or image.width)
    font = ImageFont.load_default(13)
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
    """Return an RGB image as JPEG bytes with no EXIF, and so with no position."""
    encoded = io.BytesIO()
    Image.frombytes("RGB", image.size, image.tobytes()).save(encoded, "JPEG", quality=88)
    return encoded.getvalue()
