"""Finds the photo that a label means. It only ever compares names: no path from a label is opened."""

import posixpath
import re
from collections import defaultdict

from tasks.core.names import fold
from tasks.intake.delivery import PHOTO_TYPES, Delivery, folders_of

CONTAINERS = {"images", "image", "img", "imgs", "photos", "jpegimages", "labels", "annotations", "data"}


def stem_of(name: str) -> str:
    """Return a file's name as it is compared, without the suffix of a photo."""
    stem, suffix = posixpath.splitext(fold(name))
    return stem if suffix in PHOTO_TYPES else stem + suffix


class Finder:
    def __init__(self, delivery: Delivery) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._folders = {photo: folders_of(photo) for photo in delivery.photos}
        for photo in delivery.photos:
            self._by_stem[stem_of(posixpath.basename(photo))].append(photo)
        self._telling = {folder for folders in self._folders.values() for folder in folders} - CONTAINERS

    def beside(self, label_file: str) -> list[str]:
        """The photos that a file such as `labels/a.xml` or `a.jpg.json` may label."""
        return self._closest(folders_of(label_file), posixpath.splitext(posixpath.basename(label_file))[0])

    def named_in(self, document: str, reference: str) -> list[str]:
        """The photos that a path written in a sheet or a COCO file may mean."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(document), reference.strip().replace("\\", "/")))
        if path.startswith("../"):
            return []
        folders = folders_of(path)
        if re.match(r"\s*([A-Za-z]:|[/\\])", reference):
            # A path on the labeller's machine, whose upper folders mean nothing here.
            folders = folders_of(document) + folders_of(reference.replace("\\", "/"))[-2:]
        found = self._closest(folders, posixpath.basename(path))
        hints = set(re.split(r"[\W_]+", fold(posixpath.basename(document))))
        return [photo for photo in found if hints & set(self._folders[photo])] or found

    def _closest(self, folders: list[str], name: str) -> list[str]:
        """More than one means that it is ambiguous.

        A label under `flight-1` or `train` never serves a photo that is not, where other photos are.
        """
        required = self._telling.intersection(folders)
        candidates = [photo for photo in self._by_stem.get(stem_of(name), []) if required <= set(self._folders[photo])]
        if len(candidates) <= 1:
            return candidates

        def distance(photo: str) -> tuple[int, bool, bool]:
            own = self._folders[photo]
            return (
                len(set(own) - set(folders) - CONTAINERS),
                own != folders,
                fold(posixpath.basename(photo)) != fold(name),
            )

        nearest = min(map(distance, candidates))
        if nearest[0]:
            # None lies where the label does, so being less deep proves nothing.
            return candidates
        return [photo for photo in candidates if distance(photo) == nearest]
