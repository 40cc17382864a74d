"""Puts annotations on the upright photo, repairing what has only one meaning and refusing what has two."""

import math
from dataclasses import replace

from tasks.core.documents import DocumentError
from tasks.domain.photos import Photo
from tasks.domain.samples import Box, IgnoredBox
from tasks.formats.annotations import Annotations

SLACK = 1.5
"""Pixels. Tools differ on whether a corner counts from 0 or from 1."""
LEAST_SIDE = 2.0
LEAST_INSIDE = 0.25


def _turned(box: Box, photo: Photo) -> Box:
    """From the stored frame to the upright one, for the orientations that swap the sides."""
    x0, x1, y0, y1 = box.y0, box.y1, box.x0, box.x1
    if photo.orientation in (6, 7):
        x0, x1 = photo.width - x1, photo.width - x0
    if photo.orientation in (7, 8):
        y0, y1 = photo.height - y1, photo.height - y0
    return Box(box.label, x0, y0, x1, y1)


def _scaled(box: Box, x: float, y: float) -> Box:
    return Box(box.label, box.x0 * x, box.y0 * y, box.x1 * x, box.y1 * y)


def _frame(annotations: Annotations, photo: Photo) -> tuple[int, int]:
    """The size of the frame that the annotations were drawn in: the upright photo's, or the stored picture's."""
    upright = photo.width, photo.height
    frames = [upright, upright[::-1]] if photo.orientation > 4 and photo.width != photo.height else [upright]
    if annotations.size:
        width, height = annotations.size
        frames = [min(frames, key=lambda frame: abs(frame[0] / frame[1] - width / height))]
        if not math.isclose(frames[0][0] / frames[0][1], width / height, rel_tol=0.02):
            raise DocumentError(f"it was drawn at {width:g}x{height:g}, but the photo is {photo.width}x{photo.height}")
    elif len(frames) > 1 and annotations.boxes and not annotations.relative:
        right, bottom = (max(max(box.corners[axis::2]) for box in annotations.boxes) for axis in (0, 1))
        frames = [frame for frame in frames if right <= frame[0] + SLACK and bottom <= frame[1] + SLACK]
        if len(frames) != 1:
            raise DocumentError("EXIF turns the photo, and the label has no size to tell which way up it was drawn")
    return frames[0]


def place(annotations: Annotations, photo: Photo) -> tuple[list[Box], list[IgnoredBox], list[str]]:
    """Give the boxes and the ignored boxes in the upright photo's pixels, and what was repaired.

    Annotations that cannot belong to this photo raise `DocumentError`.
    """
    reasons = [""] * len(annotations.boxes) + [item.reason for item in annotations.ignored]
    placed, repairs = _place_all(
        replace(annotations, boxes=(*annotations.boxes, *(item.box for item in annotations.ignored))), photo
    )
    boxes = [box for index, box in placed.items() if not reasons[index]]
    ignored = [IgnoredBox(box, reasons[index]) for index, box in placed.items() if reasons[index]]
    return boxes, ignored, [*annotations.repairs, *repairs]


def _place_all(annotations: Annotations, photo: Photo) -> tuple[dict[int, Box], list[str]]:
    """The boxes that remain, by their index among the annotations, and what was repaired."""
    width, height = _frame(annotations, photo)
    stored = width != photo.width
    drawn_width, drawn_height = (1, 1) if annotations.relative else annotations.size or (width, height)
    repairs = []
    boxes = {}
    if (
        annotations.boxes
        and not annotations.relative
        and max(abs(drawn_width - width), abs(drawn_height - height)) > SLACK
    ):
        repairs.append(f"boxes drawn at {drawn_width:g}x{drawn_height:g} were scaled to the photo")
    if annotations.boxes and stored:
        repairs.append("boxes drawn on the stored picture were turned upright with it")
    for index, box in enumerate(annotations.boxes):
        box = _scaled(box, width / drawn_width, height / drawn_height)
        if box.x0 > box.x1 or box.y0 > box.y1:
            repairs.append("swapped corners were put in order")
        x0, x1 = sorted((box.x0, box.x1))
        y0, y1 = sorted((box.y0, box.y1))
        if x1 - x0 < LEAST_SIDE or y1 - y0 < LEAST_SIDE:
            repairs.append("a box with no area, a stray click, was dropped")
            continue
        inside = Box(box.label, max(x0, 0), max(y0, 0), min(x1, width), min(y1, height))
        share = max(inside.x1 - inside.x0, 0) / (x1 - x0) * max(inside.y1 - inside.y0, 0) / (y1 - y0)
        if not share >= LEAST_INSIDE:
            raise DocumentError(f"a {box.label} box lies mostly outside the photo")
        if min(x0, y0, width - x1, height - y1) < -SLACK:
            repairs.append("a box past the edge was cut to the photo")
        inside = _turned(inside, photo) if stored else inside
        boxes[index] = Box(box.label, *(round(float(corner), 2) for corner in inside.corners))
    if annotations.boxes and not boxes:
        raise DocumentError("none of its boxes has any area")
    return boxes, repairs
