"""All the boxes of a delivery, whatever formats they came in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from tasks.documents import DocumentError, read_json
from tasks.intake.delivery import Delivery, Reading
from tasks.intake.labels import coco, labelme, voc, yolo
from tasks.intake.labels.finder import Finder
from tasks.intake.labels.marks import Marks
from tasks.intake.labels.placing import SLACK, place
from tasks.intake.photos import Photo
from tasks.intake.samples import Box

Claim = Marks | DocumentError
Claims = list[tuple[str, Claim]]
"""What each label file says of one photo."""


def same_boxes(a: Sequence[Box], b: Sequence[Box]) -> bool:
    return not _beyond(a, b) and not _beyond(b, a)


def _attempt(read: Callable[[], Marks | None]) -> Claim | None:
    try:
        return read()
    except DocumentError as error:
        return error


def _same(a: Box, b: Box) -> bool:
    return a.label == b.label and all(abs(p - q) <= SLACK for p, q in zip(a.corners, b.corners, strict=True))


def _beyond(boxes: Iterable[Box], others: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if not any(_same(box, other) for other in others)]


def placed_boxes(claims: Claims, photo: Photo) -> tuple[tuple[Box, ...], tuple[str, ...]]:
    """The photo's boxes and what was repaired. Files of one format add up; two formats must agree."""
    by_format: dict[str, list[Box]] = defaultdict(list)
    repairs: list[str] = []
    for file, claim in claims:
        try:
            if isinstance(claim, DocumentError):
                raise claim
            boxes, repaired = place(claim, photo)
        except DocumentError as error:
            raise DocumentError(f"{file}: {error}") from error
        by_format[claim.format] += _beyond(dict.fromkeys(boxes), by_format[claim.format])
        repairs += repaired
    first, *others = list(by_format.values()) or [[]]
    if not all(same_boxes(first, other) for other in others):
        raise DocumentError(f"its {' and '.join(by_format)} labels disagree; remove those that are out of date")
    return tuple(sorted(first)), tuple(dict.fromkeys(repairs))


class BoxLabels:
    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._finder = delivery, Finder(delivery)
        self._claims: dict[str, Claims] = defaultdict(list)
        self._unread: list[str] = []
        self._orphans: list[str] = []
        self._names = self._read_names()
        for name in delivery.named(".xml"):
            self._claim(name, self._finder.beside(name), _attempt(partial(voc.read_voc, delivery.files[name])))
        for name in delivery.named(".txt"):
            if photos := self._finder.beside(name):
                self._claim(name, photos, _attempt(partial(self._read_yolo, name)))
        for name in delivery.named(".json"):
            self._claim(name, self._finder.beside(name), _attempt(partial(self._read_json, name)))
        delivery.notes += self._unread
        if self._orphans:
            delivery.notes.append(f"Labels whose photo is not there: {len(self._orphans)}, such as {self._orphans[0]}.")

    def _claim(self, file: str, photos: list[str], claim: Claim | None) -> None:
        if claim is None:
            return
        if len(photos) > 1:
            claim = DocumentError(f"it could label {photos[0]} or {photos[1]}")
        if isinstance(claim, Marks):
            named = (box._replace(label=self._delivery.class_name(box.label)) for box in claim.boxes)
            claim = replace(claim, boxes=tuple(named))
        for photo in photos:
            self._claims[photo].append((file, claim))
            self._delivery.label_files.add(file)
        if not photos and isinstance(claim, DocumentError):
            self._unread.append(f"{file}: {claim}")
        elif not photos:
            self._orphans.append(file)

    def _read_json(self, name: str) -> Marks | None:
        content = read_json(self._delivery.files[name])
        if coco.is_coco(content):
            for reference, claim in coco.read_coco(content):
                if photos := self._finder.named_in(name, reference):
                    self._claim(name, photos, claim)
                else:
                    self._orphans.append(f"{reference!r} in {name}")
        return labelme.read_labelme(content) if labelme.is_labelme(content) else None

    def _read_names(self) -> dict[str, dict[int, str] | DocumentError]:
        found: dict[str, dict[int, str] | DocumentError] = {}
        for name in self._delivery.named(*yolo.NAME_FILES):
            try:
                if names := yolo.read_names(self._delivery.files[name]):
                    found[name] = {index: self._delivery.class_name(text) for index, text in names.items()}
                    self._delivery.label_files.add(name)
            except DocumentError as error:
                found[name] = DocumentError(f"its class names in {name} cannot be read: {error}")
        return found

    def _read_yolo(self, name: str) -> Marks:
        """Class names come from the nearest folder, at or above the label's, that has any."""
        rows = yolo.read_rows(self._delivery.files[name])
        if not rows:
            return yolo.to_marks(rows, {})
        above = [file for file in self._names if name.startswith(file[: file.rfind("/") + 1])] or list(self._names)
        if not above:
            raise DocumentError("no data.yaml with `names`, and no classes.txt, names its classes")
        nearest = [file for file in above if file.count("/") == max(other.count("/") for other in above)]
        first = self._names[nearest[0]]
        for file in nearest:
            if isinstance(names := self._names[file], DocumentError):
                raise DocumentError(str(names))
            if names != first:
                raise DocumentError(f"{nearest[0]} and {file} name its classes differently")
        assert not isinstance(first, DocumentError)
        return yolo.to_marks(rows, first)

    def has(self, photo: str) -> bool:
        return photo in self._claims

    def claims(self, photo: str) -> Claims:
        return self._claims.get(photo, [])

    def label(self, reading: Reading, photo: Photo) -> Reading:
        """A photo with an empty label is background. One with no label at all is not."""
        name = reading.sample.source
        if not self.has(name):
            cause = f" ({self._unread[0]})" if self._unread else "; a photo with nothing in it needs an empty one"
            return reading.failing("labelled", f"it has no label{cause}")
        try:
            boxes, repairs = placed_boxes(self.claims(name), photo)
        except DocumentError as error:
            return reading.failing("readable labels", str(error))
        return reading.having(*repairs, boxes=boxes)
