"""YOLO: a text file of boxes or polygons for each photo, and one file of class names."""

from collections.abc import Mapping
from pathlib import Path

from tasks.documents import DocumentError, read_text, read_yaml
from tasks.intake.labels.marks import Marks, around, class_text, number
from tasks.intake.samples import Box

NAME_FILES = ("classes.txt", ".names", "_darknet.labels", ".yaml", ".yml")
MOST_SHARE = 1.5


def read_names(path: Path) -> dict[int, str] | None:
    """Class names by number, or nothing for a YAML file of another kind."""
    if path.suffix.lower() not in (".yaml", ".yml"):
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


def read_rows(path: Path) -> list[tuple[int, list[float]]]:
    """The numbers on each line that has any, with the line's number."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(n, [number(word, f"a value on line {n}") for word in line.split()]) for n, line in lines if line.strip()]


def to_marks(rows: list[tuple[int, list[float]]], names: Mapping[int, str]) -> Marks:
    boxes = []
    for line, (index, *values) in rows:
        if index not in names:
            raise DocumentError(f"line {line} has class {index:g}, but the names go only to {max(names, default=-1)}")
        if any(abs(value) > MOST_SHARE for value in values):
            raise DocumentError(f"line {line} seems to be in pixels, but YOLO needs shares of the photo's size")
        if len(values) == 4:
            x, y, width, height = values
            boxes.append(Box(names[int(index)], x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        elif len(values) >= 6 and len(values) % 2 == 0:
            boxes.append(around(names[int(index)], values[::2], values[1::2]))
        else:
            raise DocumentError(f"line {line} has {len(values) + 1} numbers, which is neither a box nor a polygon")
    return Marks("YOLO", tuple(boxes), relative=True)
