"""What the numbers behind a YOLO row's class mean. The file does not say, and several layouts have the same length.

Ultralytics writes a box, a box with keypoints, or a polygon, and behind it perhaps a confidence and then a track id.
An oriented box is a polygon of four corners.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from tasks.core.documents import DocumentError
from tasks.domain.samples import Box
from tasks.formats.annotations import around

Row = tuple[int, list[float]]
"""A line's number, and the numbers on it."""

MOST_SHARE = 1.5
MARGIN = 0.02
"""How far a model's box may stand out of the photo, or a keypoint out of its box, as a share of the photo."""
BOX = "a box"
POLYGON = "a polygon"
KEYPOINTS = "a box with keypoints"
ONE_MORE = " with a confidence or a track id"
TWO_MORE = " with a confidence and a track id"


def read_row(values: Sequence[float], keypoint_values: int, usual: Callable[[], Collection[str]]) -> tuple[str, Box]:
    """Give the layout of the values behind a row's class, and their box, which has no label yet.

    `keypoint_values` is the product of `kpt_shape`, or 0. `usual` gives the `usual_layouts` of the label's folder, and
    is called only if the row alone leaves a doubt. A row with no meaning, or with two, raises `DocumentError`.
    """
    if not _are_shares(values[:4]):
        raise DocumentError("seems to be in pixels, but YOLO needs shares of the photo's size")
    if len(values) == 4:
        return BOX, _box(values)
    if keypoint_values:
        if all(len(shape) != 4 + keypoint_values for _, shape in _endings(values)):
            raise DocumentError(f"has {len(values) + 1} numbers, but `kpt_shape` asks for {5 + keypoint_values}")
        return KEYPOINTS, _box(values)
    readings = _readings(values)
    # A polygon that lost a number looks like one with a confidence.
    if POLYGON + ONE_MORE in readings and POLYGON in usual():
        del readings[POLYGON + ONE_MORE]
    if not readings:
        raise DocumentError(_why_unreadable(values))
    if len(set(readings.values())) > 1:
        readings = {layout: box for layout, box in readings.items() if layout in usual()} or readings
    if len(set(readings.values())) > 1:
        advice = "give `kpt_shape` in data.yaml if it has keypoints, or else " if KEYPOINTS in readings else ""
        raise DocumentError(f"could be {', or '.join(readings)}; {advice}save it as a plain box")
    return next(iter(readings.items()))


def usual_layouts(rows: Iterable[Row]) -> set[str]:
    """Give the layouts that fit more than half of those rows that are long enough to be polygons."""
    fitting: Counter[str] = Counter()
    count = 0
    for _, (_, *values) in rows:
        if len(values) >= 6:
            fitting.update(_readings(values).keys())
            count += 1
    return {layout for layout, fitted in fitting.items() if fitted > count / 2}


def _readings(values: Sequence[float]) -> dict[str, Box]:
    """The box that each layout which fits the values would give."""
    readings = {}
    for ending, shape in _endings(values):
        if len(shape) >= 6 and len(shape) % 2 == 0 and _are_shares(shape):
            readings[POLYGON + ending] = around("", shape[::2], shape[1::2])
        if len(shape) < 4 or not _is_inside(_box(shape)):
            continue
        if len(shape) == 4:
            readings[BOX + ending] = _box(shape)
        elif _are_keypoints(shape[4:], _box(shape)):
            readings[KEYPOINTS] = _box(shape)
    return readings


def _endings(values: Sequence[float]) -> Iterator[tuple[str, Sequence[float]]]:
    """Each thing that the values could end in, with the values before it."""
    yield "", values
    if len(values) < 5:
        return
    is_track_id = values[-1] >= 0 and values[-1].is_integer()
    if is_track_id or 0 <= values[-1] <= 1:
        yield ONE_MORE, values[:-1]
    if is_track_id and 0 < values[-2] <= 1:
        yield TWO_MORE, values[:-2]


def _box(values: Sequence[float]) -> Box:
    x, y, width, height = values[:4]
    return Box("", x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _are_shares(values: Sequence[float]) -> bool:
    return all(abs(value) <= MOST_SHARE for value in values)


def _is_inside(box: Box) -> bool:
    return -MARGIN <= box.x0 < box.x1 <= 1 + MARGIN and -MARGIN <= box.y0 < box.y1 <= 1 + MARGIN


def _are_keypoints(values: Sequence[float], box: Box) -> bool:
    """A keypoint is x, y and perhaps a visibility of up to 2. It lies in its box, or at 0, 0 if it is hidden."""

    def is_keypoint(x: float, y: float, visibility: float = 0) -> bool:
        in_box = box.x0 - MARGIN <= x <= box.x1 + MARGIN and box.y0 - MARGIN <= y <= box.y1 + MARGIN
        return (in_box or x == y == 0) and 0 <= visibility <= 2

    sizes = [size for size in (2, 3) if len(values) % size == 0]
    return any(all(is_keypoint(*values[i : i + size]) for i in range(0, len(values), size)) for size in sizes)


def _why_unreadable(values: Sequence[float]) -> str:
    neither = f"has {len(values) + 1} numbers, which is neither a box nor a polygon"
    if len(values) == 5:
        return f"{neither}, nor a box inside the photo{ONE_MORE}; an oriented box needs its four corners, not an angle"
    return f"{neither}; keypoints need `kpt_shape` in data.yaml" if len(values) > 5 else neither
