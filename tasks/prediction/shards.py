"""A folder's photos in shards, which carry all that a model needs to know of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tasks.errands import Errand, Runner
from tasks.intake.delivery import Delivery, ReadError
from tasks.intake.labels.boxes import Claims
from tasks.intake.photos import Photo, PhotoError, decode
from tasks.prediction.unread import ReadLabels
from tasks.progress import WORKERS, bar

Result = TypeVar("Result")
MOST_PHOTOS = 256
MOST_BYTES = 2**25
HANDFUL = 32
HANDFUL_BYTES = 2**18
LANES = max(WORKERS // 2, 2)
"""Photos that are worked on at once: while the network has one, another is decoded or written."""


@dataclass(frozen=True)
class Shot:
    name: str
    content: bytes | PhotoError
    claims: Claims

    def read(self) -> tuple[bytes, Photo]:
        if isinstance(self.content, PhotoError):
            raise self.content
        return self.content, decode(self.content)


def _shots(delivery: Delivery, names: Iterable[str], labels: ReadLabels | None) -> Iterator[Shot]:
    for name in names:
        try:
            yield Shot(name, delivery.content(name), labels.claims(name) if labels else [])
        except PhotoError as error:
            yield Shot(name, error, [])
        except ReadError:
            continue


def _gathered(shots: Iterable[Shot], most: int, most_bytes: int) -> Iterator[list[Shot]]:
    some, size = list[Shot](), 0
    for shot in shots:
        some.append(shot)
        size += len(shot.content) if isinstance(shot.content, bytes) else 0
        if len(some) == most or size >= most_bytes:
            yield some
            some, size = [], 0
    if some:
        yield some


def handfuls(shard: list[Shot]) -> Iterator[list[Shot]]:
    """Small photos meet the network together."""
    return _gathered(shard, HANDFUL, HANDFUL_BYTES)


def through_shards(
    label: str,
    runner: Runner,
    errand: Callable[[list[Shot]], Errand[list[Result]]],
    delivery: Delivery,
    names: Sequence[str],
    labels: ReadLabels | None,
) -> Iterator[Result]:
    """Yield the photos' results in order. One that the system fails to read has none, and is in `delivery.unread`.

    Shards are cut the same way wherever they run, so the results are equal.
    """
    with bar(label) as advance:
        shots = _shots(delivery, names, labels)
        shards = runner.run(map(errand, _gathered(shots, MOST_PHOTOS, MOST_BYTES)))
        for done, result in enumerate((result for shard in shards for result in shard), 1):
            advance(done, len(names))
            yield result
