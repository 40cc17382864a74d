"""YOLO: a text file of boxes or polygons for each photo, and one file of class names."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from tasks.core.documents import DocumentError, read_text, read_yaml
from tasks.formats.annotations import Annotations, class_text, number
from tasks.formats.yolo_rows import BOX, POLYGON, Row, read_row

YAML_FILES = (".yaml", ".yml")
NAME_FILES = ("classes.txt", ".names", "_darknet.labels", *YAML_FILES)


def read_names(path: Path) -> dict[int, str] | None:
    """Return class names by number, or None for a YAML file of another kind."""
    if path.suffix.lower() not in YAML_FILES:
        return {index: line for index, line in enumerate(read_text(path).splitlines()) if line.strip()}
    content = read_yaml(path)
    names = content.get("names") if isinstance(content, Mapping) else None
    if names is None:
        return None
    if isinstance(names, list):
        return {index: class_text(name) for index, name in enumerate(names)}
    if not isinstance(names, Mapping):
        raise DocumentError("`names` should be a list, or lines of `0: name`")
    return {int(number(index, "a class number")): class_text(name) for index, name in names.items()}


def read_keypoint_values(path: Path) -> int:
    """Give the number of values that a YAML file's `kpt_shape` puts behind each box, or 0 if it has none."""
    content = read_yaml(path)
    shape = content.get("kpt_shape") if isinstance(content, Mapping) else None
    match shape:
        case None:
            return 0
        case [int(count), int(size)] if count > 0 and size in (2, 3):
            return count * size
    raise DocumentError(f"`kpt_shape` is {shape!r:.40}, but should be [number of keypoints, 2 or 3]")


def read_rows(path: Path) -> list[Row]:
    """The numbers on each line that has any, with the line's number."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(n, [number(word, f"a value on line {n}") for word in line.split()]) for n, line in lines if line.strip()]


def to_annotations(
    rows: list[Row], names: Mapping[int, str], keypoint_values: int = 0, usual: Callable[[], Collection[str]] = tuple
) -> Annotations:
    """Turn a file's rows into boxes, or raise `DocumentError` for the first row that has no single meaning.

    `keypoint_values` and `usual` are those of `read_row`.
    """
    boxes = []
    repairs = []
    for line, (index, *values) in rows:
        if index not in names:
            raise DocumentError(f"line {line} has class {index:g}, but the names go only to {max(names, default=-1)}")
        try:
            layout, box = read_row(values, keypoint_values, usual)
        except DocumentError as error:
            raise DocumentError(f"line {line} {error}") from error
        boxes.append(box._replace(label=names[int(index)]))
        if layout not in (BOX, POLYGON):
            repairs.append(f"of {layout}, only the box was kept")
    return Annotations("YOLO", tuple(boxes), relative=True, repairs=tuple(dict.fromkeys(repairs)))
