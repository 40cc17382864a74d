"""All the boxes of a delivery, whatever formats they came in."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from tasks.core.documents import DocumentError, read_json
from tasks.domain.photos import Photo
from tasks.domain.readings import Reading
from tasks.domain.samples import Box, IgnoredBox
from tasks.formats import coco, labelme, voc, yolo
from tasks.formats.annotations import Annotations
from tasks.formats.placing import SLACK, place
from tasks.formats.yolo_rows import Row, usual_layouts
from tasks.intake.delivery import Delivery
from tasks.intake.labels.finder import Finder

LabelFile = Annotations | DocumentError
PhotoLabels = list[tuple[str, LabelFile]]
"""What each label file says of one photo."""
ONLY_IGNORED = "all its boxes are marked as crowd or difficult, and those are not made into crops"


def same_boxes(a: Sequence[Box], b: Sequence[Box]) -> bool:
    """Return whether two lists hold the same boxes, in any order and to within rounding."""
    return not _beyond(a, b) and not _beyond(b, a)


def _attempt(read: Callable[[], Annotations | None]) -> LabelFile | None:
    try:
        return read()
    except DocumentError as error:
        return error


def _same(a: Box, b: Box) -> bool:
    return a.label == b.label and all(abs(p - q) <= SLACK for p, q in zip(a.corners, b.corners, strict=True))


def _beyond(boxes: Iterable[Box], others: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if not any(_same(box, other) for other in others)]


def placed_boxes(annotations: PhotoLabels, photo: Photo) -> tuple[tuple[Box, ...], tuple[str, ...]]:
    """Give the boxes that say where to look in a photo, and what was repaired.

    Labels that cannot be used raise `DocumentError`. So do only ignored boxes, lest the whole photo pass for a crop.
    """
    boxes, ignored, repairs = _placed_labels(annotations, photo)
    if ignored and not boxes:
        raise DocumentError(ONLY_IGNORED)
    return boxes, repairs


def _placed_labels(
    annotations: PhotoLabels, photo: Photo
) -> tuple[tuple[Box, ...], tuple[IgnoredBox, ...], tuple[str, ...]]:
    """The boxes, the ignored boxes and what was repaired. Files of one format add up; two formats must agree."""
    by_format: dict[str, list[Box]] = defaultdict(list)
    ignored: dict[IgnoredBox, set[str]] = defaultdict(set)
    repairs: list[str] = []
    for file, annotation in annotations:
        try:
            if isinstance(annotation, DocumentError):
                raise annotation
            boxes, flagged, repaired = place(annotation, photo)
        except DocumentError as error:
            raise DocumentError(f"{file}: {error}") from error
        by_format[annotation.format] += _beyond(dict.fromkeys(boxes), by_format[annotation.format])
        for item in flagged:
            ignored[item].add(annotation.format)
        repairs += repaired
    # A converter either drops a box whose flag it cannot write, or writes it as an ordinary one.
    for name, boxes in by_format.items():
        by_format[name] = _beyond(boxes, [item.box for item, formats in ignored.items() if name not in formats])
    first, *others = list(by_format.values()) or [[]]
    if not all(same_boxes(first, other) for other in others):
        raise DocumentError(f"its {' and '.join(by_format)} labels disagree; remove those that are out of date")
    return tuple(sorted(first)), tuple(sorted(ignored)), tuple(dict.fromkeys(repairs))


def _nearest[Setting](settings: Mapping[str, Setting | DocumentError], label_file: str, what: str) -> Setting | None:
    """What the files in the nearest folder, at or above the label's, say. They must agree."""
    above = [file for file in settings if label_file.startswith(file[: file.rfind("/") + 1])] or list(settings)
    depth = max((file.count("/") for file in above), default=0)
    nearest = [file for file in above if file.count("/") == depth]
    agreed = None
    for file in nearest:
        setting = settings[file]
        if isinstance(setting, DocumentError):
            raise DocumentError(str(setting))
        if setting != settings[nearest[0]]:
            raise DocumentError(f"{nearest[0]} and {file} {what} differently")
        agreed = setting
    return agreed


class BoxLabels:
    """All the box files of a delivery, matched to its photos."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery
        self._finder = Finder(delivery)
        self._annotations: dict[str, PhotoLabels] = defaultdict(list)
        self._unread: list[str] = []
        self._orphans: list[str] = []
        self._names = self._read_names()
        self._keypoints = self._read_keypoints()
        self._yolo_files: dict[str, list[str]] = defaultdict(list)
        yolo_photos = {name: self._finder.beside(name) for name in delivery.named(".txt")}
        for name in filter(yolo_photos.get, yolo_photos):
            self._yolo_files[posixpath.dirname(name)].append(name)
        self._usual_layouts = cache(lambda folder: usual_layouts(self._rows_in(folder)))
        for name in delivery.named(".xml"):
            self._assign(name, self._finder.beside(name), _attempt(partial(voc.read_voc, delivery.files[name])))
        for name, photos in yolo_photos.items():
            if photos:
                self._assign(name, photos, _attempt(partial(self._read_yolo, name)))
        for name in delivery.named(".json"):
            self._assign(name, self._finder.beside(name), _attempt(partial(self._read_json, name)))
        delivery.notes += self._unread
        if self._orphans:
            delivery.notes.append(f"Labels whose photo is not there: {len(self._orphans)}, such as {self._orphans[0]}.")

    def _assign(self, file: str, photos: list[str], annotation: LabelFile | None) -> None:
        if annotation is None:
            return
        if len(photos) > 1:
            annotation = DocumentError(f"it could label {photos[0]} or {photos[1]}")
        if isinstance(annotation, Annotations):
            ignored = tuple(IgnoredBox(self._named(box), reason) for box, reason in annotation.ignored)
            annotation = replace(annotation, boxes=tuple(map(self._named, annotation.boxes)), ignored=ignored)
        for photo in photos:
            self._annotations[photo].append((file, annotation))
            self._delivery.label_files.add(file)
        if not photos and isinstance(annotation, DocumentError):
            self._unread.append(f"{file}: {annotation}")
        elif not photos:
            self._orphans.append(file)

    def _named(self, box: Box) -> Box:
        return box._replace(label=self._delivery.class_name(box.label))

    def _read_json(self, name: str) -> Annotations | None:
        content = read_json(self._delivery.files[name])
        if coco.is_coco(content):
            for reference, annotation in coco.read_coco(content):
                photos = self._finder.named_in(name, reference)
                if photos:
                    self._assign(name, photos, annotation)
                else:
                    self._orphans.append(f"{reference!r} in {name}")
        return labelme.read_labelme(content) if labelme.is_labelme(content) else None

    def _read_names(self) -> dict[str, dict[int, str] | DocumentError]:
        found: dict[str, dict[int, str] | DocumentError] = {}
        for name in self._delivery.named(*yolo.NAME_FILES):
            try:
                names = yolo.read_names(self._delivery.files[name])
                if names:
                    found[name] = {index: self._delivery.class_name(text) for index, text in names.items()}
                    self._delivery.label_files.add(name)
            except DocumentError as error:
                found[name] = DocumentError(f"its class names in {name} cannot be read: {error}")
        return found

    def _read_keypoints(self) -> dict[str, int | DocumentError]:
        """How many values of a row are keypoints, by each YAML file that describes a data set."""
        found: dict[str, int | DocumentError] = {}
        for name in self._delivery.named(*yolo.YAML_FILES):
            try:
                count = yolo.read_keypoint_values(self._delivery.files[name])
            except DocumentError as error:
                found[name] = DocumentError(f"{name}: {error}")
                continue
            if count or name in self._names:
                found[name] = count
                self._delivery.label_files.add(name)
        return found

    def _rows_in(self, folder: str) -> Iterator[Row]:
        for name in self._yolo_files[folder]:
            # A file that cannot be read has no vote. Its own photo is quarantined with the cause.
            with suppress(DocumentError):
                yield from yolo.read_rows(self._delivery.files[name])

    def _read_yolo(self, name: str) -> Annotations:
        rows = yolo.read_rows(self._delivery.files[name])
        if not rows:
            return yolo.to_annotations(rows, {})
        names = _nearest(self._names, name, "name its classes")
        if not names:
            raise DocumentError("no data.yaml with `names`, and no classes.txt, names its classes")
        only_boxes = all(len(numbers) == 5 for _, numbers in rows)
        keypoints = None if only_boxes else _nearest(self._keypoints, name, "give `kpt_shape`")
        return yolo.to_annotations(rows, names, keypoints or 0, partial(self._usual_layouts, posixpath.dirname(name)))

    def has(self, photo: str) -> bool:
        return photo in self._annotations

    def annotations(self, photo: str) -> PhotoLabels:
        return self._annotations.get(photo, [])

    def label(self, reading: Reading, photo: Photo) -> Reading:
        """A photo with an empty label is background. One with no label at all is not."""
        name = reading.sample.source
        if not self.has(name):
            cause = f" ({self._unread[0]})" if self._unread else "; a photo with nothing in it needs an empty one"
            return reading.failing("labelled", f"it has no label{cause}")
        try:
            boxes, ignored, repairs = _placed_labels(self.annotations(name), photo)
        except DocumentError as error:
            return reading.failing("readable labels", str(error))
        return reading.having(*repairs, boxes=boxes, ignored=ignored)
