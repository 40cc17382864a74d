"""LabelMe: a JSON file of shapes for each photo. Each shape becomes the box round it."""

import math
from collections.abc import Mapping
from typing import Any

from tasks.core.documents import DocumentError
from tasks.domain.samples import DIFFICULT, Box
from tasks.formats.annotations import Annotations, around, class_text, declared_size, flag, flagged_annotations, number


def is_labelme(content: object) -> bool:
    """Return whether a JSON value is a LabelMe file."""
    return isinstance(content, Mapping) and "shapes" in content


def _box(shape: object) -> Box:
    points = shape.get("points") if isinstance(shape, Mapping) else None
    if not isinstance(shape, Mapping) or not isinstance(points, list):
        raise DocumentError("a shape has no list of points")
    if not all(isinstance(point, list) and len(point) == 2 for point in points):
        raise DocumentError("a shape's points should be pairs of numbers")
    xs, ys = ([number(point[axis], "a point") for point in points] for axis in (0, 1))
    if shape.get("shape_type") == "circle" and len(points) == 2:
        radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        xs, ys = [xs[0] - radius, xs[0] + radius], [ys[0] - radius, ys[0] + radius]
    return around(class_text(shape.get("label")), xs, ys)


def _is_difficult(shape: Mapping[str, Any]) -> bool:
    """LabelMe keeps it among a shape's flags, and X-AnyLabeling beside them."""
    holders = [holder for holder in (shape, shape.get("flags")) if isinstance(holder, Mapping)]
    return any(flag(holder.get("difficult"), "`difficult`") for holder in holders)


def read_labelme(content: Mapping[str, Any]) -> Annotations:
    """Return the box round each shape. A shape that cannot be understood raises DocumentError."""
    if not isinstance(content["shapes"], list):
        raise DocumentError("`shapes` should be a list")
    size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
    boxes = [(_box(shape), _is_difficult(shape)) for shape in content["shapes"]]
    return flagged_annotations("LabelMe", boxes, DIFFICULT, size)
