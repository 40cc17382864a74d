"""A folder's photos in shards, which carry all that a model needs to know of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tasks.core.jobs import Job, Runner
from tasks.core.progress import WORKERS, bar
from tasks.domain.photos import Photo, PhotoError, decode
from tasks.inference.pipeline import batched
from tasks.inference.unread import ReadLabels
from tasks.intake.delivery import Delivery, ReadError
from tasks.intake.labels.boxes import PhotoLabels

MOST_PHOTOS = 256
MOST_BYTES = 2**25
MINIBATCH_PHOTOS = 32
MINIBATCH_BYTES = 2**18
PHOTO_WORKERS = max(WORKERS // 2, 2)
"""Photos that are worked on at once: while the network has one, another is decoded or written."""


@dataclass(frozen=True)
class PhotoFile:
    """A photo of a shard: its bytes or why they are of no use, and the labels that lay beside it."""

    name: str
    content: bytes | PhotoError
    annotations: PhotoLabels

    def read(self) -> tuple[bytes, Photo]:
        if isinstance(self.content, PhotoError):
            raise self.content
        return self.content, decode(self.content)


def _photo_files(delivery: Delivery, names: Iterable[str], labels: ReadLabels | None) -> Iterator[PhotoFile]:
    for name in names:
        try:
            yield PhotoFile(name, delivery.content(name), labels.annotations(name) if labels else [])
        except PhotoError as error:
            yield PhotoFile(name, error, [])
        except ReadError:
            continue


def _size(file: PhotoFile) -> int:
    return len(file.content) if isinstance(file.content, bytes) else 0


def minibatches(shard: list[PhotoFile]) -> Iterator[list[PhotoFile]]:
    """Yield a shard's photos in lists that are small enough to meet the network together."""
    return batched(shard, _size, MINIBATCH_PHOTOS, MINIBATCH_BYTES)


def through_shards[Result](
    label: str,
    runner: Runner,
    job: Callable[[list[PhotoFile]], Job[list[Result]]],
    delivery: Delivery,
    names: Sequence[str],
    labels: ReadLabels | None,
) -> Iterator[Result]:
    """Yield the photos' results in order. One that the system fails to read has none, and is in `delivery.unread`.

    Shards are cut the same way wherever they run, so the results are equal.
    """
    with bar(label) as advance:
        files = _photo_files(delivery, names, labels)
        shards = runner.run(map(job, batched(files, _size, MOST_PHOTOS, MOST_BYTES)))
        for done, result in enumerate((result for shard in shards for result in shard), 1):
            advance(done, len(names))
            yield result
