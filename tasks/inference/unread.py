"""What a failure to read leaves unknown. It is never a fact about a photo, so no result is made of it."""

import posixpath

from tasks.core.documents import DocumentError
from tasks.core.names import fold
from tasks.formats.yolo import NAME_FILES
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels, PhotoLabels

LABEL_FOLDERS = ("labels", "annotations")


def read_failure(name: str, delivery: Delivery) -> str:
    """Return the reason to report for a photo that lacks a result because the file `name` could not be read."""
    return f"read failed: {name} cannot be read ({delivery.unread[name]})"


def _may_label_any(name: str) -> bool:
    """A COCO file, or a folder of labels, can hold the boxes of any photo."""
    if name.endswith("/"):
        return fold(posixpath.basename(name[:-1])) in LABEL_FOLDERS
    return name.lower().endswith(".json")


class ReadLabels:
    """The boxes beside a delivery's photos, as far as their files could be read."""

    def __init__(self, delivery: Delivery) -> None:
        self._labels = BoxLabels(delivery)
        self.missing: dict[str, str] = {}
        """The reason for each photo whose boxes may lie in a file that could not be read."""
        # A weak sector can pass the delivery's own read, and fail the next.
        for file, annotation in (item for photo in delivery.photos for item in self._labels.annotations(photo)):
            if isinstance(annotation, DocumentError) and isinstance(annotation.__cause__, OSError):
                delivery.unread[file] = str(annotation.__cause__.strerror)
        unclaimed = [name for name in delivery.unread if name not in delivery.label_files]
        collections = [name for name in unclaimed if _may_label_any(name)]
        class_lists = [name for name in unclaimed if name.lower().endswith(NAME_FILES)]
        for photo in delivery.photos:
            annotations = self._labels.annotations(photo)
            needed = [file for file, _ in annotations if file in delivery.unread] if annotations else collections
            if any(
                isinstance(annotation, DocumentError) and file.lower().endswith(".txt")
                for file, annotation in annotations
            ):
                needed = needed or class_lists
            if needed:
                self.missing[photo] = read_failure(needed[0], delivery)

    def annotations(self, photo: str) -> PhotoLabels:
        """Return what the label files say of a photo, which is nothing if it is in `missing`."""
        return [] if photo in self.missing else self._labels.annotations(photo)
