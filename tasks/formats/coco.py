"""COCO: one JSON file for many photos."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tasks.core.documents import DocumentError
from tasks.domain.samples import CROWD, Box
from tasks.formats.annotations import Annotations, around, class_text, declared_size, flag, flagged_annotations, number


def is_coco(content: object) -> bool:
    """Return whether a JSON value is a COCO data set."""
    return isinstance(content, Mapping) and "images" in content and "annotations" in content


def _id(value: object) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _records(content: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    records = content.get(key)
    if not isinstance(records, list) or not all(isinstance(record, Mapping) for record in records):
        raise DocumentError(f"`{key}` should be a list of objects")
    return records


def _by_id(content: Mapping[str, Any], key: str) -> dict[str, Mapping[str, Any]]:
    found: dict[str, Mapping[str, Any]] = {}
    for record in _records(content, key):
        if found.setdefault(_id(record.get("id")), record) != record:
            raise DocumentError(f"two of its `{key}` have the id {record.get('id')!r}")
    return found


def _box(annotation: Mapping[str, Any], categories: Mapping[str, Mapping[str, Any]]) -> Box:
    category = categories.get(_id(annotation.get("category_id")))
    if category is None:
        raise DocumentError(f"category_id {annotation.get('category_id')!r} is not among its categories")
    label = class_text(category.get("name"))
    bbox = annotation.get("bbox")
    outlines = annotation.get("segmentation")
    if isinstance(bbox, list) and len(bbox) == 4:
        x, y, width, height = (number(value, "a bbox value") for value in bbox)
        return Box(label, x, y, x + width, y + height)
    if bbox or not isinstance(outlines, list) or not all(isinstance(outline, list) for outline in outlines):
        raise DocumentError(f"annotation {annotation.get('id')!r} has no bbox of four numbers")
    points = [number(value, "a segmentation value") for outline in outlines for value in outline]
    return around(label, points[::2], points[1::2])


def read_coco(content: Mapping[str, Any]) -> list[tuple[str, Annotations | DocumentError]]:
    """Return each image's `file_name` with its annotations, or with what is wrong with them.

    A fault of the whole file raises DocumentError.
    """
    images = _by_id(content, "images")
    categories = _by_id(content, "categories")
    annotations = defaultdict(list)
    for annotation in _records(content, "annotations"):
        if _id(annotation.get("image_id")) not in images:
            raise DocumentError(f"an annotation has image_id {annotation.get('image_id')!r}, which no image has")
        annotations[_id(annotation.get("image_id"))].append(annotation)
    labelled: list[tuple[str, Annotations | DocumentError]] = []
    for key, image in images.items():
        name = str(image.get("file_name", ""))
        try:
            boxes = [(_box(found, categories), flag(found.get("iscrowd"), "`iscrowd`")) for found in annotations[key]]
            size = declared_size(image.get("width"), image.get("height"))
            labelled.append((name, flagged_annotations("COCO", boxes, CROWD, size)))
        except DocumentError as error:
            labelled.append((name, error))
    return labelled
