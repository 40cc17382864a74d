"""An inspection's results as labels to correct. What a person may have changed in them is never overwritten."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lxml import builder, etree

from models.folders import file_digest
from tasks.core.errors import DataError, UsageError
from tasks.core.names import fold
from tasks.core.store import digest, write_whole
from tasks.datasets.proposals import Proposals
from tasks.domain.findings import Detection
from tasks.domain.samples import Box
from tasks.inspection.label_sheet import update_sheet
from tasks.inspection.results import Inspected
from tasks.inspection.tables import Results
from tasks.intake.delivery import PHOTO_TYPES, Delivery, ReadError
from tasks.intake.labels.finder import stem_of
from tasks.settings.models import model_named

SHEET = "labels.csv"


def _proposing(results: Results) -> list[str]:
    return [name for name in next(results()).families if model_named(name).family.proposes_boxes]


def _assessed(results: Results, model_name: str) -> Iterator[Inspected]:
    return (photo for photo in results() if photo.sha256 and photo.families[model_name].version)


def proposals_of(results: Results) -> Proposals:
    """Return the boxes that `write_labels` proposes. A family that assessed no photo is left out."""
    proposals: Proposals = {}
    for model_name in _proposing(results):
        for photo in _assessed(results, model_name):
            boxes = [Box(detection.label, *detection.box) for detection in photo.families[model_name].seen]
            proposals.setdefault(model_name, {})[photo.sha256 or ""] = boxes
    return proposals


def _voc(photo: Inspected, detections: list[Detection], name: str) -> bytes:
    tag = builder.E

    def corners(box: list[float]) -> list[object]:
        return [tag(name, str(round(value))) for name, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)]

    size = tag.size(tag.width(str(photo.width)), tag.height(str(photo.height)), tag.depth("3"))
    objects = [tag.object(tag.name(s.label), tag.difficult("0"), tag.bndbox(*corners(s.box))) for s in detections]
    filename = tag.filename("".join(filter(str.isprintable, name)))
    return etree.tostring(tag.annotation(filename, size, *objects), pretty_print=True, encoding="utf-8")


def _is_free_for(path: Path, content: bytes) -> bool:
    """A file that holds only the start of the content was cut short by a full disk, and is nobody's work."""
    if not path.exists():
        return True
    return path.stat().st_size < len(content) and content.startswith(path.read_bytes())


def _named_photo(label_file: Path) -> str | None:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        return etree.fromstring(label_file.read_bytes(), parser).findtext("filename")
    except etree.XMLSyntaxError:
        return None


class LabelFolder:
    """One family's delivery under `labels/`, in which each photo has a label file of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("[!.]*")):
            if path.suffix.lower() in PHOTO_TYPES:
                self._namesakes(path).append(path)

    def _namesakes(self, photo: Path) -> list[Path]:
        """The photos in one folder that `a.xml` could label, such as `a.JPG` and `a.png`."""
        return self._by_stem[photo.parent, stem_of(photo.name)]

    def _make_room(self, namesakes: list[Path]) -> None:
        """Give `a.xml` the whole name of its photo, as in `a.JPG.xml`, where it could label several."""
        for shared in dict.fromkeys(photo.with_suffix(".xml") for photo in namesakes):
            if shared.exists():
                candidates = [photo for photo in namesakes if photo.with_suffix(".xml") == shared]
                named = _named_photo(shared)
                owner = next((photo for photo in candidates if photo.name == named), candidates[0])
                own = owner.with_name(f"{owner.name}.xml")
                if not own.exists():
                    shared.rename(own)

    def copy(self, photo: Inspected, flight: Delivery) -> Path:
        """Copy a photo in, unless it is there, and return its place. It may raise `ReadError`.

        If another picture has its name, that one stays with its labels, and this one's name gains its digest.
        """
        stem, suffix = posixpath.splitext(photo.path)
        places = [self._folder / photo.path, self._folder / f"{stem}-{(photo.sha256 or '')[:12]}{suffix}"]
        for place in places:
            if place.exists() and file_digest(place) == photo.sha256:
                return place
        content = flight.content(photo.path)
        if digest(content) != photo.sha256:
            raise DataError(f"{flight.files[photo.path]} changed while it was inspected. Let the copy finish first.")
        for place in places:
            namesakes = self._namesakes(place)
            # Ingest does not tell `a.JPG` from `a.jpg`.
            taken = any(other != place and fold(other.name) == fold(place.name) for other in namesakes)
            if not taken and _is_free_for(place, content):
                write_whole(place, content)
                if place not in namesakes:
                    namesakes.append(place)
                return place
        raise UsageError(f"{place} is not the photo that was inspected. Move it away, and run the command again.")

    def propose(self, place: Path, photo: Inspected, detections: list[Detection]) -> None:
        """Write the label file of the photo at `place`, unless it has one."""
        namesakes = self._namesakes(place)
        if len(namesakes) > 1:
            self._make_room(namesakes)
        own = place.with_name(f"{place.name}.xml")
        label_file = own if len(namesakes) > 1 or own.exists() else place.with_suffix(".xml")
        content = _voc(photo, detections, place.name)
        if _is_free_for(label_file, content):
            write_whole(label_file, content)


def _write_delivery(photos: Iterable[Inspected], model_name: str, flight: Delivery, folder: Path) -> None:
    labels = LabelFolder(folder)
    certainties: dict[str, float] = {}
    for photo in photos:
        with suppress(ReadError):
            place = labels.copy(photo, flight)
            labels.propose(place, photo, photo.families[model_name].seen)
            certainties[place.relative_to(folder).as_posix()] = photo.families[model_name].certainty
    if certainties:
        update_sheet(folder / SHEET, certainties)


def write_labels(results: Results, flight: Delivery, folder: Path) -> None:
    """Write for each family a delivery of photos and Pascal VOC files, with a sheet that lists the photos.

    A photo that the system fails to read is left for the next run, and is listed in `flight.unread`.
    """
    for model_name in _proposing(results):
        _write_delivery(_assessed(results, model_name), model_name, flight, folder / model_name)
