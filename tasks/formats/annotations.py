"""What a label file says about one photo, before the photo has been seen."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tasks.core.documents import DocumentError
from tasks.domain.samples import Box, IgnoredBox

FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "", "none", "unspecified"), False
)


@dataclass(frozen=True)
class Annotations:
    """The boxes that one label file gives a photo, in the file's own frame."""

    format: str
    boxes: tuple[Box, ...]
    size: tuple[float, float] | None = None
    """The size that the labeller saw, if the file says."""
    relative: bool = False
    """Whether corners are shares of the photo's size."""
    ignored: tuple[IgnoredBox, ...] = ()
    repairs: tuple[str, ...] = ()
    """What the reader left out."""


def flagged_annotations(
    format_name: str, boxes: Iterable[tuple[Box, bool]], reason: str, size: tuple[float, float] | None
) -> Annotations:
    """Make annotations of boxes that each come with a flag. Those whose flag is set are ignored, for that reason."""
    boxes = list(boxes)
    ordinary = tuple(box for box, is_set in boxes if not is_set)
    return Annotations(
        format_name, ordinary, size, ignored=tuple(IgnoredBox(box, reason) for box, is_set in boxes if is_set)
    )


def flag(value: object, what: str) -> bool:
    """Read a yes or a no. A missing flag is a no, and anything else raises `DocumentError`."""
    text = str(value).strip().casefold()
    if text not in FLAGS:
        raise DocumentError(f"{what} is {value!r:.40}, but should be 0 or 1")
    return FLAGS[text]


def number(value: object, what: str) -> float:
    try:
        parsed = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        parsed = math.nan
    if not math.isfinite(parsed) or isinstance(value, bool):
        raise DocumentError(f"{what} is missing" if value is None else f"{what} is {value!r:.40}, which is no number")
    return parsed


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools write zero or nothing when they do not know."""
    size = number(width or 0, "the width"), number(height or 0, "the height")
    return size if min(size) > 0 else None


def class_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise DocumentError("a box has no class name")
    return str(value).encode(errors="replace").decode()


def around(label: str, xs: Sequence[float], ys: Sequence[float]) -> Box:
    if not xs or not ys:
        raise DocumentError(f"a shape of class {label!r} has no points")
    return Box(label, min(xs), min(ys), max(xs), max(ys))
